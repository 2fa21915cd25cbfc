"""Every SAE that sae-lens lists is run or refused by name, as docs/evidence.md says."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory

from cognates.precompute import InputError, load_sae
from cognates.precompute.inputs.models.fast_site import FastSite
from cognates.precompute.inputs.models.language_model import LanguageModel
from cognates.precompute.inputs.models.model_names import full_name
from cognates.precompute.inputs.models.placement import placement_of
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.saes import processing
from cognates.precompute.inputs.saes.release_list import every_listed
from support import architectures, tiny
from support.published import StandInHub

# The first that matches a model's name on the hub gives its architecture.
ARCHITECTURES = {
    "google/gemma-3-(270m|1b)": "gemma3_text",
    "google/gemma-3-": "gemma3",
    "google/gemma-2-": "gemma2",
    "google/gemma-2b": "gemma",
    r"Qwen/Qwen3\.5-.*-A3B": "qwen3_5_moe",
    r"Qwen/Qwen3\.5-": "qwen3_5",
    "Qwen/Qwen3-.*-A3B": "qwen3_moe",
    "Qwen/Qwen3-": "qwen3",
    r"Qwen/Qwen2\.5-": "qwen2",
    "meta-llama/|deepseek-ai/.*-Llama": "llama",
    "mistralai/": "mistral",
    "openai/gpt-oss": "gpt_oss",
    "openai-community/gpt2": "gpt2",
    "EleutherAI/pythia": "gpt_neox",
    "thinkingmachines/Inkling-2": "inkling2_text",
}
REFUSED = {"mntss_clt_layer_transcoder": "cross-layer transcoder", "temporal": "'temporal'", "befond": "BeFOND"}


def test_the_list_is_read_as_sae_lens_reads_it():
    theirs = {
        (name, sae_id): (release.repo_id, path, release.norm_scaling_factor.get(sae_id))
        for name, release in get_pretrained_saes_directory().items()
        for sae_id, path in release.saes_map.items()
    }
    assert {(one.release, one.id): (one.repository, one.path, one.scale) for one in every_listed()} == theirs


def documented():
    """Return the rows of the manual's table: each family's patterns, and its counts by outcome."""
    page = (Path(__file__).parents[4] / "docs" / "evidence.md").read_text(encoding="utf-8").replace(",", "")
    rows = re.findall(r"\| (`.*`) \| (\d+) \| (\d+) \| (\d+) \|", page.partition("## Published SAEs")[2])
    return {
        tuple(re.findall("`(.*?)`", patterns)): Counter(fast=int(fast), slow=int(slow), refused=int(refused))
        for patterns, fast, slow, refused in rows
    }


def alike():
    """Group the SAEs of a release that differ only in their layer, width, sparsity or place in a sweep."""
    groups = defaultdict(list)
    for listed in every_listed():
        groups[listed.release, re.sub(r"\d+[km]?|small|medium|big", "", listed.id)].append(listed)
    return groups.values()


@pytest.mark.filterwarnings("ignore")
def test_at_least_95_percent_of_the_list_take_the_fast_path(tmp_path, monkeypatch):
    @cache
    def tiny_model(kind):
        return str(architectures.save(tmp_path / kind, kind))

    @cache
    def loaded(source):
        return LanguageModel(source, "cpu")

    @cache
    def is_fast(source, reads, writes):
        loaded(source).stream(tiny_tokens, reads)
        return isinstance(loaded(source).site(writes, 12), FastSite)

    def outcome(listed):
        is_wide = "-att" in listed.release and "gemma" in listed.release  # hook_z, of heads that are wider than d
        if listed.loader != "befond":  # which is refused before any download
            hub.add(listed.source, 64 if is_wide else tiny.DIMENSION)
        if listed.loader in REFUSED:
            with pytest.raises(InputError, match=REFUSED[listed.loader]):
                load_sae(listed.source)
            return "refused"
        sae = load_sae(listed.source)
        kind = next(kind for pattern, kind in ARCHITECTURES.items() if re.match(pattern, full_name(sae.model)))
        # The tiny models have three blocks.
        hooks = {
            key: re.sub(r"\.[1-9]\d*\.", ".1.", hook) for key in ("hook", "hook_out") if (hook := getattr(sae, key))
        }
        placement = placement_of(listed.source, replace(sae, **hooks), tiny_model(kind), None)
        if kind == "inkling2_text" and not placement.hook.between_blocks:
            with pytest.raises(InputError, match="its blocks do more than add attention and an MLP"):
                is_fast(placement.model, placement.hook, placement.writes)
            return "refused"
        return "fast" if is_fast(placement.model, placement.hook, placement.writes) else "slow"

    hub, tiny_tokens = StandInHub(tmp_path / "hub", monkeypatch), np.array([[1, 2, 3]])
    monkeypatch.setattr(processing, "find_model", lambda *_, **__: find_model(tiny_model("gpt2")))
    table, counts = documented(), defaultdict(Counter)
    for group in alike():
        family = next(row for row in table if any(fnmatch(group[0].release, pattern) for pattern in row))
        counts[family][outcome(group[0])] += len(group)
    assert counts == table
    total = sum(counts.values(), Counter())
    assert total["fast"] >= 0.95 * total.total()
