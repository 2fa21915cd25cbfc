"""What a few features cost, in processor time, and how many verdicts change with the text, on the demo's three seeds.

To reuse the activations of a finished demo, run this file with its folder, which it adds to.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import torch

from cognates import data
from cognates.core.swaps.peers import Judges
from cognates.precompute import load_sae, open_study
from cognates.precompute.api.comparison import comparison_study
from cognates.precompute.engine import attempts, runner
from cognates.precompute.engine.job import Work, in_order
from cognates.precompute.inputs.models import language_model
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.saes import sae_lens_format
from cognates.precompute.inputs.text.passages import HELDOUT
from cognates.precompute.jobs.plan import plan
from cognates.precompute.jobs.verdicts.verdicts import PassMark
from cognates.precompute.store.study_file import read_study

import inputs
from measuring import target

TOKENS = 49_152  # as in the demo
CHOSEN = [3, 17, 233, 374, 402]


def kind(job):
    return type(job).__name__


def demo_seeds(folder):
    """Unpack the demo's first family, unless the folder has it. Return its jobs, and where its dictionaries are."""
    study = read_study(data.STUDIES / "demo.toml", False)
    only = {"dictionaries": study.dictionaries[:1], "ladders": [], "hierarchies": [], "simulations": None}
    only["attributions"] = []
    study = study.model_copy(update=only | {"bundled": True})
    jobs = [job for job in plan(study, Path()) if not job.until]
    needed = in_order(job for job in jobs if kind(job) == "Index")
    assert not (runner.extend(folder, needed) if folder.exists() else runner.run(study, needed, folder)).failures
    return jobs, [folder / job.weights.folder for job in jobs if kind(job) == "Catalogue"]


def widened(source, folder, width):
    """Add features that seldom fire, so that the SAE is still healthy, and as costly to run as any of this width."""
    sae = load_sae(source)
    wide = sae.subset(torch.arange(width) % sae.width)
    added = np.random.default_rng(0).standard_normal((width - sae.width, sae.dimension), np.float32)
    wide.directions[sae.width :] = torch.from_numpy(inputs.unit(added))
    wide.encoder[sae.width :], wide.encoder_bias[sae.width :] = wide.directions[sae.width :] / 8, 0
    folder.mkdir()
    sae_lens_format.write_dictionary(folder, wide)
    return folder


def timed(study, jobs, out):
    """Return the processor time of each kind of job, with the model already loaded."""
    language_model._loaded.clear()  # so that it inherits no clean passes
    language_model.load_model(find_model(inputs.PYTHIA), "cpu")
    with mock.patch.object(attempts, "time", SimpleNamespace(monotonic=time.process_time)):
        assert not runner.run(study, jobs, out, "cpu").failures
    seconds = [entry.seconds for entry in open_study(out).manifest.jobs]
    return pd.Series(seconds, list(map(kind, jobs))).groupby(level=0, sort=False).sum()


def five_features(saes, folder):
    saes = [widened(sae, folder / f"wide{n}", 16_384) for n, sae in enumerate(saes)]
    study = comparison_study(saes, None, None, None, TOKENS, False, features=CHOSEN)
    seconds = timed(study, plan(study, Path()), folder / "five")
    # Further text counts on neither side: all its time goes to running the model and one encoder.
    once = seconds[["Activations", "Index"]].sum()
    ratio = seconds.drop(["Copy", "FurtherText"]).sum() / once
    print(f"\nFive features, {len(saes)} SAEs of 16,384 on {TOKENS:,} tokens: {seconds.round(1).to_dict()}")
    print(open_study(folder / "five").sql("SELECT feature, verdict, sure, lowest_swap FROM verdicts").to_string())
    print(f"  {ratio:.2f} times the {once:.1f} s of the model, as far as the hook, and the encoders")
    print(f"  {target('at most twice', ratio <= 2)}")


def judged_on_main(jobs, out):
    """Return the study's own verdicts on tested features, and their pairs."""
    jobs = [job for job in jobs if kind(job) == "Verdicts"]
    assert not runner.extend(out, jobs).failures
    verdicts, pairs = (
        pd.concat(pd.read_parquet(out / job.folder / f"{name}.parquet") for job in jobs)
        for name in ("verdicts", "partners")
    )
    return verdicts.dropna(subset="passed"), pairs


@torch.no_grad()
def judged_on_heldout(jobs, out):
    """Return the same with partners, mark and scores all from the held-out shard."""
    indexes = {job.weights.key: job for job in jobs if kind(job) == "Index" and job.activations.part == HELDOUT}
    mark, work = next(job for job in jobs if isinstance(job, PassMark)), Work(out, out, "cpu", lambda _: None, (), out)

    def moved(member):
        return replace(member, index=indexes[member.weights.key])

    specs = tuple(replace(one, a=moved(one.a), targets=tuple(map(moved, one.targets))) for one in mark.specs)
    level = next(iter(replace(mark, specs=specs).run(work))).data["mark"][0].as_py()
    equals = Judges((True,) * (len(specs) - 1), True)
    tables = [one.judged(work, one.test(work), np.arange(one.a.weights.width), level, equals) for one in specs]
    verdicts, pairs = map(pd.concat, zip(*tables, strict=True))
    return verdicts.dropna(subset="passed"), pairs.dropna(subset="swap")


def changed_verdicts(jobs, out):
    (main, main_pairs), (heldout, heldout_pairs) = judged_on_main(jobs, out), judged_on_heldout(jobs, out)
    for name, first, second in (("main", main, heldout), ("held-out", heldout, main)):
        both = first.merge(second, on=["dictionary", "feature"])
        changed, sure = both.verdict_x != both.verdict_y, first.sure.mean()
        print(f"\nOn the {name} text, {sure:.1%} of {len(first):,} tested features are sure")
        print(f"  on the other, {changed[both.sure_x].mean():.2%} of those change, and {changed.mean():.1%} of all")
        print(changed.groupby([both.verdict_x, both.sure_x]).mean().round(3).to_string())
        print(f"  {target('75% sure, under 2% changed', sure >= 0.75 and changed[both.sure_x].mean() < 0.02)}")
    failing = both.dropna(subset=["reason_x", "reason_y"])
    print(
        f"\nOf {len(failing):,} that fail twice, {(failing.reason_x == failing.reason_y).mean():.1%} keep their reason"
    )
    # Two honest intervals of one pair hold the difference of their swaps within their combined reach.
    both = main_pairs.merge(heldout_pairs, on=["source", "target", "feature_a", "feature_b"])
    down = np.hypot(both.swap_x - both.low_x, both.high_y - both.swap_y)
    up = np.hypot(both.high_x - both.swap_x, both.swap_y - both.low_y)
    agree = (both.swap_y - both.swap_x).between(-down, up)
    print(f"Of {len(both):,} pairs that both texts chose, {agree.mean():.1%} agree within their intervals")


def main(demo=None):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs, saes = demo_seeds(demo := Path(demo or folder / "demo"))
        five_features(saes[:2], folder)
        changed_verdicts(jobs, demo)


if __name__ == "__main__":
    main(*sys.argv[1:])
