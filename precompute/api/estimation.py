"""A family's verdicts and figure from tensors in memory, for a training loop. It imports no model library."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
import torch
from torch import Tensor

from cognates.core.dictionaries.dictionary import Dictionary
from cognates.core.dictionaries.encoding import Fit, encode_sparse, row_norms
from cognates.core.dictionaries.features import Features
from cognates.core.errors import InputError
from cognates.core.statistics.bootstrap import RESAMPLES
from cognates.core.swaps import family
from cognates.core.swaps.arrays import ArraySwapTest, Layout
from cognates.core.swaps.peers import fit_of, judges_in, peers_table
from cognates.core.swaps.verdicts import CONTROL_PASS_RATE, pass_mark
from cognates.precompute.inputs.saes.functions import CHECKED_ROWS, check_codes, each_sae, function_sae, is_function
from cognates.precompute.inputs.tensors import (
    as_tensor,
    blocks_in,
    check_dimensions,
    dimensions_of,
    numbered_groups,
    present_rows,
)
from cognates.precompute.store.schemas import rows as table_rows
from cognates.precompute.wording import joined_names

LOWEST_SCIPY = "1.12.0"


@dataclass(frozen=True)
class Estimate:
    share: float  # of the features that pass in another SAE
    low: float  # the ends of its 95% interval
    high: float
    mark: float
    role: str  # "equal" or, if no two SAEs are equals, "witness": the share is then of confirmed features
    verdicts: pd.DataFrame = field(repr=False)
    partners: pd.DataFrame = field(repr=False)


@contextmanager
def _without_notes() -> Iterator[None]:
    def drop(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger("cognates").addFilter(drop)
    try:
        yield
    finally:
        logging.getLogger("cognates").removeFilter(drop)


def _dictionary(given: Any, name: str, rows: Tensor) -> Dictionary:
    if is_function(given):
        return function_sae(given, name, rows[:: max(1, len(rows) // CHECKED_ROWS)])
    try:
        from cognates.precompute.inputs.saes.checkpoints import load_sae  # only now, since it imports file readers
    except ImportError as error:
        raise InputError(
            f"Reading {name} needs all of Cognates' dependencies, and {error.name} is missing or too old. Give it as "
            "a pair instead, such as (sae.encode, sae.W_dec)."
        ) from error
    with _without_notes():
        sae = load_sae(given)
    check_dimensions("the activations", rows.shape[1], dimensions_of({name: sae}))
    return sae.to(given.W_dec.device if hasattr(given, "W_dec") else rows.device)


def _named(saes: tuple[Any, ...]) -> dict[str, Any]:
    found = [
        (name or (Path(sae).stem if isinstance(sae, str | Path) else f"sae{place}"), sae)
        for place, (name, sae) in enumerate(each_sae(saes), 1)
    ]
    if len(found) < 2:
        raise InputError(f"An estimate needs at least two SAEs, and got {len(found)}. Give another seed.")
    if len(dict(found)) < len(found):
        raise InputError(f"Two of {', '.join(name for name, _ in found)} have one name. Name each in a mapping.")
    return dict(found)


def _estimate(saes: dict[str, Dictionary], rows: Tensor, layout: Layout) -> Estimate:
    names, dictionaries, sides = list(saes), list(saes.values()), []
    for name, sae in saes.items():
        check_codes(index := encode_sparse(sae, rows), name)
        sides.append(Features(sae.directions.cpu().numpy(), index))

    def fit(place: int) -> Fit:
        return fit_of(dictionaries[place], rows, rows, sides[place].index)

    peers = peers_table({name: sae.width for name, sae in saes.items()}, lambda place: sides[place].directions, fit)
    tests = []
    for own, sae in zip(sides, dictionaries, strict=True):
        test = ArraySwapTest.of(layout, own, tuple(b for b in sides if b is not own), row_norms(sae, rows))
        tests.append(replace(test, device=str(sae.directions.device)))
    calibration, _ = family.mark_controls(((test, None) for test in tests), len(tests))
    mark, verdicts, partners = pass_mark(calibration, CONTROL_PASS_RATE), [], []
    for name, test in zip(names, tests, strict=True):
        targets = [other for other in names if other != name]
        judged, pairs = family.verdict_tables(
            test, name, targets, np.arange(test.a.width), mark, judges_in(peers, name, targets), explain=False
        )
        verdicts.append(judged)
        partners.append(family.tested_pairs(judged, pairs))
    figure = family.family_figure(joined_names(names), names, verdicts, partners, peers, mark, RESAMPLES)
    views = (
        table_rows(view, **pd.concat(parts)).data.to_pandas()
        for view, parts in (("verdicts", verdicts), ("partners", partners))
    )
    return Estimate(figure.share.value, figure.ends["low"], figure.ends["high"], mark, figure.role, *views)


def estimate(*saes: Any, activations: Any, groups: Any = None) -> Estimate:
    """Estimate how reproducible SAEs are on these activations, as `compare(activations=...)` does, without a study.

    It writes and prints nothing, and leaves gradients, modes and random state as they were. A feature that fails
    gets no `reason` that takes further tests, since those would take as long again.

    Args:
        saes: Two or more, singly, in a list, or in a mapping that names them. Each is an object with `encode` and a
            decoder, a pair `(encode, directions)`, or anything that `load_sae` takes. Each runs on its own device.
        activations: A tensor or array, [rows, d] or [items, positions, d]. A row of zeros is padding.
        groups: A name or number for each item. Items that share one count as one piece of evidence.
    """
    if np.lib.NumpyVersion(scipy.__version__) < LOWEST_SCIPY:  # an install without dependencies checks no version
        raise InputError(
            f"An estimate needs SciPy {LOWEST_SCIPY} or later, and this is {scipy.__version__}. Upgrade it."
        )
    named, given = _named(saes), as_tensor(activations)
    present = present_rows(blocks_in(given), {})
    layout = Layout(present, numbered_groups(groups, len(present), "groups"))
    rows = given.flatten(0, -2) if present.all() else given.flatten(0, -2)[torch.from_numpy(present.ravel())]
    # The caller's autocast would round the cosines.
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        return _estimate({name: _dictionary(sae, name, rows) for name, sae in named.items()}, rows, layout)
