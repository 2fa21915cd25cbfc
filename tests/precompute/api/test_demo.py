"""The demo takes its bundled dictionaries, unless it is told to train or its folder has others."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from cognates import data
from cognates.precompute import InputError, demo, load_sae
from cognates.precompute.api.demo import DIFF, demo_study
from cognates.precompute.findings.questions import findings
from cognates.precompute.jobs.data.embeddings import Embed
from cognates.precompute.jobs.dictionaries.bundled import Bundled, bundle
from cognates.precompute.jobs.dictionaries.catalogue import Catalogue
from cognates.precompute.jobs.dictionaries.train import Train
from cognates.precompute.jobs.plan import plan
from cognates.precompute.store.notes import read_notes, write_note
from cognates.precompute.store.study_file import read_study
from support import study_files, tiny, variants


@pytest.fixture
def small_demo(tmp_path, model, corpus, monkeypatch):
    """Put a tiny study in the demo's place, and return a function that sets its steps."""

    def write(steps):
        given = tiny.settings(model, corpus, title="Demo: tiny") | {"benchmark": {"run": False, "resamples": 200}}
        block = given.pop("defaults") | given["dictionaries"][0] | {"name": "topk", "seeds": [0, 1], "steps": steps}
        ladder = tiny.ladder("small", model=str(model), hook=tiny.HOOK, widths=[8], k=[2], train_tokens=2048)
        del ladder["texts"], ladder["train_texts"]
        return study_files.write_study(tmp_path / "demo.toml", given | {"dictionaries": [block], "ladders": [ladder]})

    monkeypatch.setattr(data, "STUDIES", tmp_path)
    monkeypatch.setattr(data, "DICTIONARIES", tmp_path)
    tiny.save_sae(tmp_path / "smollm2-s0", tiny.random_tensors(0), model)
    tuned = variants.shifted(model, tmp_path / "tuned", block=1, by=tiny.random_tensors(0)["W_dec"][5])
    monkeypatch.setitem(DIFF, "models", [str(model), str(tuned)])
    monkeypatch.setitem(DIFF, "corpus", str(shutil.copy(corpus, tmp_path / "other.txt")))
    (tmp_path / "labels.csv").write_text("feature,label\n3,three\n")
    return write


def paths(study):
    return dict(study.sql("SELECT dictionary, path FROM dictionaries").to_numpy())


def trained(study):
    return Counter(job.label.split()[0] for job in study.manifest.jobs)["Train"]


def test_bundled_weights_stand_in_for_the_training_that_made_them_and_for_no_other(small_demo, tmp_path):
    jobs = plan(read_study(small_demo(30)), Path())
    made = demo(tmp_path / "made", train=True)
    for job in jobs:
        if isinstance(job, Catalogue) and job.family == "topk":
            bundle(job.weights, made.root / job.weights.folder, tmp_path / job.name)
    study = demo(tmp_path / "bundled")
    assert (trained(made), trained(study), paths(study).keys() - paths(made).keys()) == (3, 1, {"smollm2-s0"})
    assert study.sql("FROM changes WHERE changed ORDER BY low DESC").feature[0] == 5
    said = findings(study)
    assert "are found again" in said[0]
    assert any(sentence.startswith("Feature 5 ") for sentence in said[1:])
    ours, theirs = (load_sae(one.root / paths(one)["topk-s1"]) for one in (study, made))
    assert (ours.hook, ours.model, ours.k, ours.seed) == (theirs.hook, theirs.model, theirs.k, 1)
    torch.testing.assert_close(ours.directions, theirs.directions, atol=1e-3, rtol=0)
    assert "Model-written" in study.sql("FROM imported_labels").credit.item()
    assert paths(demo(study.root)) == paths(study)
    assert paths(demo(made.root)) == paths(made)

    small_demo(31)
    assert not any(isinstance(job, Bundled) for job in plan(demo_study(tmp_path / "new", False, False), Path()))


def test_a_folder_that_holds_an_earlier_demo_keeps_its_dictionaries_and_notes(small_demo, tmp_path):
    small_demo(20)
    earlier = demo(tmp_path / "out", train=True)
    before = paths(earlier)
    write_note(earlier.root, "topk-s0", before["topk-s0"], 3, "Mine.")
    manifest = json.loads((earlier.root / "manifest.json").read_text())
    del manifest["settings"]["bundled"]  # as the first release wrote it
    (earlier.root / "manifest.json").write_text(json.dumps(manifest))
    small_demo(100)
    study = demo(earlier.root)
    assert paths(study) == before
    assert [(note.weights, note.text) for note in read_notes(study.root)] == [(before["topk-s0"], "Mine.")]
    assert not study.has("imported_labels")  # those are for other weights
    assert paths(demo(earlier.root, train=True))["topk-s0"] != before["topk-s0"]


def test_the_bundle_holds_every_dictionary_in_under_30_mb(tmp_path):
    jobs = plan(demo_study(tmp_path, False, False).model_copy(update={"diff": None}), Path(), download=False)
    listed = [job for job in jobs if isinstance(job, Catalogue)]
    bundled = {job.family for job in listed if isinstance(job.weights, Bundled)}
    assert bundled == {"topk", "block1", "pythia", "names", "boroughs", "topics"}
    assert not any(isinstance(job, Train) for job in jobs)
    assert {job.texts.part for job in jobs if isinstance(job, Embed)} == {"main"}  # no training text is needed
    files = set(data.DICTIONARIES.glob("*/*.safetensors"))
    used = {job.source for job in jobs if isinstance(job, Bundled)} | {data.DICTIONARIES / "smollm2-s0"}
    assert used == {file.parent for file in files}
    assert sum(file.stat().st_size for file in files) < 30e6
    assert {tensor.dtype for file in files for tensor in load_file(file).values()} == {torch.float16}


def test_a_bundled_sae_is_named_from_anywhere_and_a_wrong_name_lists_them():
    sae = load_sae("demo:pythia-256")
    assert (sae.width, sae.k, sae.hook, sae.prepend_bos) == (256, 12, "blocks.2.hook_resid_post", False)
    with pytest.raises(InputError, match=r"Choose among: .*demo:topk-s0, "):
        load_sae("demo:topk")


def test_a_diff_may_not_reuse_the_name_of_a_familys_dictionary(model, corpus, tmp_path):
    sae = tiny.save_sae(tmp_path / "mine-s0", tiny.random_tensors(0), model)
    both = {"models": [str(model), str(model)], "saes": [str(sae)]}
    with pytest.raises(InputError, match="both have a dictionary named 'mine-s0'"):
        tiny.run_study(tiny.settings(model, corpus, dictionaries=[{"name": "mine"}], diff=both), tmp_path / "out")
