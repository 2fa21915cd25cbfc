"""What ten times the width, the text or the seeds costs, from the start of a command to its last verdict.

The model is tiny, so the time is that of Cognates' own arithmetic, which a real model would hide.
"""

import tempfile
from pathlib import Path

from release import VERDICTS, Version

from support import tiny  # on the path once `release` is imported  # isort: skip

from measuring import target

# Width, tokens and seeds, and how far the work may grow: with the pairs of features, the text, or pairs of seeds.
CASES = {
    "the base": (512, 16_384, 2, 1),
    "ten times the width": (5120, 16_384, 2, 100),
    "ten times the text": (512, 163_840, 2, 10),
    "ten times the seeds": (512, 16_384, 20, 190),
}
MOST_MEMORY = 2  # times the base's


def to_verdicts(folder, model, width, tokens, seeds):
    """Return the seconds of all jobs up to the verdicts, and the peak memory."""
    folder.mkdir()
    saes = [tiny.save_sae(folder / f"s{n}", tiny.random_tensors(n, width), model) for n in range(seeds)]
    named = [word for sae in saes for word in ("--family", f"seeds={sae}::checked=true")]

    def judged(done):
        return sum(job["label"].startswith(VERDICTS) for job in done) == 1 + seeds

    command = Version(folder, "cognates.app.cli.main")
    jobs, peak = command.watch("out", "compare", *named, "--tokens", tokens, "--no-benchmark", enough=judged)
    return jobs.seconds[jobs.stage.isin(["The estimate", "Verdicts"])].sum(), peak


def main():
    print("\nThe verdicts of TopK SAEs on a tiny model")
    with tempfile.TemporaryDirectory() as name:
        model, runs = tiny.save_model(Path(name, "model")), []
        for number, (case, (*sizes, work)) in enumerate(CASES.items()):
            runs.append(to_verdicts(Path(name, str(number)), model, *sizes))
            time, memory = (ours / base for ours, base in zip(runs[-1], runs[0], strict=True))
            met = target(f"{work} and {MOST_MEMORY}", time <= work and memory <= MOST_MEMORY)
            print(f"  {case}: {runs[-1][0]:.1f} s and {runs[-1][1]:.2f} GB, {time:.1f} and {memory:.2f} times; {met}")
