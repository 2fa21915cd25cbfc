"""Comparing checkpoints is a study built from a few arguments."""

from collections.abc import Sequence
from pathlib import Path

from cognates.core.errors import InputError
from cognates.precompute.plan import plan
from cognates.precompute.runner import run
from cognates.precompute.store.reader import StudyReader, open_study
from cognates.precompute.study import Study
from cognates.precompute.study_file import parse_study

Source = str | Path


def comparison_study(
    saes: Sequence[Source],
    model: Source | None,
    hook: str | None,
    corpus: Source | None,
    tokens: int | None,
    weights_only: bool,
    text_column: str | None = None,
) -> Study:
    if len(saes) < 2:
        raise InputError(f"A comparison needs at least two SAEs, and got {len(saes)}. Name another.")
    text = {"corpus": corpus and str(corpus), "column": text_column, "tokens": tokens}
    settings = {
        "title": "Comparison",
        "weights_only": weights_only,
        "text": {key: value for key, value in text.items() if value is not None},
        "dictionaries": [
            {"name": "compared", "paths": list(map(str, saes)), "model": model and str(model), "hook": hook}
        ],
        "benchmark": {"sweeps": []},
    }
    return parse_study(settings, "The comparison")


def compare(
    *saes: Source | Sequence[Source],
    out: Source = "cognates-compare",
    model: Source | None = None,
    hook: str | None = None,
    corpus: Source | None = None,
    tokens: int | None = None,
    weights_only: bool = False,
    device: str | None = None,
    text_column: str | None = None,
) -> StudyReader:
    """`cognates compare` without the dashboard: write a study to `out`, and open it.

    The SAEs may be given one by one or as a list.
    """
    sources = [source for given in saes for source in ([given] if isinstance(given, str | Path) else given)]
    study = comparison_study(sources, model, hook, corpus, tokens, weights_only, text_column)
    outcome = run(study, plan(study, Path()), Path(out).expanduser(), device)
    if outcome.failures:
        raise outcome.failures[0]
    return open_study(out)
