"""Time, disk and imports beside the release e057174, which is checked out from git and run with the same libraries.

    python tests/benchmarks/release.py [FOLDER [PART...]]

FOLDER keeps the studies. All of it takes about an hour on two cores, over half of which is the release's demo.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from cognates.core.training.recipe import Recipe
from cognates.core.training.trainer import train
from cognates.precompute import open_study
from cognates.precompute.inputs.models.language_model import load_model
from cognates.precompute.inputs.models.sources import find_model

import inputs
from measuring import target

REPOSITORY, RELEASE = Path(__file__).parents[2], "e057174"
MODEL_LIBRARIES = ("transformers", "sae_lens", "transformer_lens", "sentence_transformers", "peft")
# The last jobs behind a transport heatmap, a whole split tree and the maps. A case study is known by its table.
PICTURES = (
    "Read the transport plan of topk-s0 and topk-s1",
    "Test the splits of pythia-256 in pythia-2048",
    "Probe boroughs for new-york",
)
VERDICTS = ("Set the pass mark", "Judge the features")


class Version(NamedTuple):
    folder: Path  # holds the checkout under the name `cognates`, and the studies
    main: str

    def start(self, *arguments, script=None):
        """Start the command, which reports the model libraries that it has imported as its last line."""
        report = f"print(*(name for name in {MODEL_LIBRARIES} if name in sys.modules), file=sys.stderr)"
        script = script or f"from {self.main} import main; atexit.register(lambda: {report}); main()"
        line = [sys.executable, "-P", "-c", f"import atexit, sys; {script}", *map(str, arguments)]
        paths = os.pathsep.join(map(str, (self.folder, self.folder / "cognates/tests/benchmarks")))
        with (self.folder / "log").open("w") as log:
            return psutil.Popen(line, cwd=self.folder, env=os.environ | {"PYTHONPATH": paths}, stdout=log, stderr=log)

    def run(self, *arguments, status=0, **options):
        """Return the seconds that a command takes, and what it prints."""
        started = time.perf_counter()
        ended = self.start(*arguments, **options).wait()
        printed = (self.folder / "log").read_text()
        assert ended == status, printed[-3000:]
        return time.perf_counter() - started, printed

    def watch(self, out, *arguments, enough=lambda done: False):
        """Run a study, until `enough` jobs are done. Return those, with the seconds `so_far`, and its peak GB."""
        command, path, peak = self.start(*arguments, "--out", out, "--no-serve"), self.folder / out / "manifest.json", 0
        while True:
            ended = command.poll() is not None
            peak = peak if ended else max(peak, command.memory_info().rss)
            listed = json.loads(path.read_bytes())["jobs"] if path.exists() else []
            done = [job for job in listed if job["state"] == "done"]
            if ended or enough(done):
                break
            time.sleep(1)
        if not ended:
            command.kill()
        assert command.wait() == 0 or not ended, (self.folder / "log").read_text()[-3000:]
        return pd.DataFrame(done).assign(so_far=lambda jobs: jobs.seconds.cumsum()), peak / 1e9


def versions(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "release/cognates", filter="data")
    (folder / "ours").mkdir(exist_ok=True)
    if not (folder / "ours/cognates").exists():
        (folder / "ours/cognates").symlink_to(REPOSITORY)
    return Version(folder / "ours", "cognates.app.cli.main"), Version(folder / "release", "cognates.app.cli")


def row(work, ours, theirs, unit, most):
    ratio = ours / theirs
    print(f"{work}: {ours:,.0f} against {theirs:,.0f} {unit}, {ratio:.2f}; {target(f'{most:.2f}', ratio <= most)}")


def verdict_seconds(jobs):
    return jobs.seconds[jobs.label.str.startswith(VERDICTS)].sum()


def to_pictures(jobs):
    first_case = jobs.so_far[["case_studies" in tables for tables in jobs.tables]].min()
    return max(first_case, *jobs.drop_duplicates("label").set_index("label").so_far[list(PICTURES)])


def demo(both):
    """Time the jobs, which leaves out the seconds in which a command starts."""
    runs = [version.watch("demo", "demo")[0] for version in both]
    row("The model's verdicts and pass mark", *map(verdict_seconds, runs), "s", 1 / 2)
    row("The demo's four pictures", *map(to_pictures, runs), "s", 1 / 4)
    row("The whole demo", *(jobs.so_far.max() for jobs in runs), "s", 2 / 5)
    print(
        f"Our stages end after these seconds:\n{runs[0].groupby('stage', sort=False).so_far.max().round().to_string()}"
    )


def steadiness(both):
    """Hold the demo's intervals against the release's. The same intervals change as often on other text."""
    ours, theirs = (open_study(version.folder / "demo").sql("FROM partners") for version in both)
    pairs = ours.merge(theirs, on=["source", "target", "feature_a", "feature_b"])
    gaps = pd.concat([pairs[f"{name}_x"] - pairs[f"{name}_y"] for name in ("swap", "low", "high")], axis=1).abs()
    print(f"Of {len(theirs):,} pairs, {(gaps.max(axis=1) < 0.01).sum():,} have the same partner and interval, to 0.01")
    # The release asked only that the intervals clear the mark. Today's rule asks more, such as five sequences.
    clear = [((one.low > 0.5) | (one.high <= 0.5)).groupby([one.source, one.feature_a]).all() for one in (ours, theirs)]
    sure = [open_study(version.folder / "demo").sql("FROM verdicts").sure.sum() for version in both]
    print(f"Sure verdicts: {sure[0]:,} against {sure[1]:,}; {target('as many', sure[0] >= sure[1])}")
    print(f"  by the release's rule, {clear[0].sum():,} against {clear[1].sum():,}")


def dense(both):
    model, hook = load_model(find_model(inputs.PYTHIA), "cpu"), inputs.HOOKS[inputs.PYTHIA]
    rows, recipe = (
        inputs.stream(model, hook, inputs.tokens(model, "train", 32_768, 64)),
        Recipe("topk", 2048, 300, 400, 512, 2e-3),
    )
    saes = [inputs.save_trained(both[0].folder / f"dense{seed}", train(rows, recipe, seed), 300) for seed in range(2)]

    def judged(done):
        return sum(job["label"].startswith(VERDICTS) for job in done) == 1 + len(saes)

    line = "compare", *saes, "--tokens", 49_152, "--no-benchmark"
    runs = [version.watch("dense", *line, enough=judged)[0] for version in both]
    row("The same at an L0 of 300", *map(verdict_seconds, runs), "s", 1 / 3)


def imports(both):
    finished = "compare", "demo:pythia-256", "demo:pythia-512", "--tokens", 1024, "--no-benchmark", "--no-serve"
    for version in both:
        version.run(*finished)
    for work, line, status in (
        ("A usage error", (*finished, "--hook", "block2"), 2),
        ("A finished compare", finished, 0),
    ):
        (ours, theirs), printed = zip(*(version.run(*line, status=status) for version in both), strict=True)
        found = [text.splitlines()[-1] or "none" for text in printed]
        met = target("no model library", found[0] == "none")
        print(f"{work}: {ours:.1f} against {theirs:.1f} s, {ours / theirs:.2f}; {met}")
        print(f"  it imports {found[0]}, against {found[1]}")


def disk(both):
    for dimension in (64, 512):
        pair = enumerate(inputs.two_seeds(20_480, dimension))
        saes = [inputs.save_sae(both[0].folder / f"wide{dimension}-{n}", directions) for n, directions in pair]
        sizes = []
        for version in both:
            version.run(
                "compare", *saes, "--weights-only", "--no-serve", "--out", out := version.folder / f"disk{dimension}"
            )
            sizes.append(sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 1e6)
        row(f"A study of weights at width 20,480 and dimension {dimension}", *sizes, "MB", 1 / 2)


PARTS = {part.__name__: part for part in (demo, steadiness, dense, imports, disk)}


def main(folder=None, *parts):
    with tempfile.TemporaryDirectory() as scratch:
        both = versions(Path(folder or scratch).resolve())
        print(f"\nOurs against the release {RELEASE}")
        for name in parts or PARTS:
            PARTS[name](both)


if __name__ == "__main__":
    main(*sys.argv[1:])
