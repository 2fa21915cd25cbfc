"""A family's pass mark, verdicts, partners and figure: what a study and `estimate` both compute."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cognates.core.seeds import generator
from cognates.core.statistics.bootstrap import interval
from cognates.core.statistics.reproducibility import Share, corrected, family_share, unseen_features
from cognates.core.swaps.contexts import firings_of
from cognates.core.swaps.judging import judge_features, runner_up_swaps
from cognates.core.swaps.peers import Judges, classes
from cognates.core.swaps.site import Advance, no_progress
from cognates.core.swaps.swap_test import SwapTest
from cognates.core.swaps.verdicts import AT_HOOK, IN_MODEL, Swaps

MARK_SAMPLE = 256  # features of a family


def mark_controls(
    tests: Iterable[tuple[SwapTest, np.ndarray | None]], count: int, advance: Advance = no_progress
) -> tuple[np.ndarray, np.ndarray]:
    """Score runners-up on the first quarter of the text, which sets the mark, and on the second, which checks it.

    Each of the `count` tests comes with its matcher's partners, if any, and gives an equal part of the sample.
    """
    swaps: tuple[list[np.ndarray], ...] = [], []
    sizes = map(len, np.array_split(np.arange(MARK_SAMPLE), count))
    for done, ((test, matched), size) in enumerate(zip(tests, sizes, strict=True), 1):
        eligible = test.enough(test.firings(test.a.live, test.quarters == 0))
        sample = np.sort(generator("pass mark").permutation(eligible)[:size])
        for quarter, found in enumerate(swaps):
            found.append(runner_up_swaps(test, sample, quarter, matched))
        advance(done / count)
    return np.concatenate(swaps[0]), np.concatenate(swaps[1])


def swap_columns(test: SwapTest, swaps: Swaps) -> dict[str, Any]:
    """Return what every table of pairs stores of the swap test."""
    measured = {name: values.ravel() for name, values in swaps._asdict().items() if name not in ("settled", "cosine")}
    return measured | {"tested_in": test.tested_in}


def verdict_tables(
    test: SwapTest,
    name: str,
    targets: Sequence[str],
    features: np.ndarray,
    mark: float,
    judges: Judges,
    **options: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return these ascending features' verdicts, and a pair for each of them in each target, tested or not.

    The options are those of `judge_features`.
    """
    found = judge_features(test, features, mark, judges=judges, **options)
    sequences = test.count_sequences(firings_of(test.a, features))[features]
    verdicts = pd.DataFrame({"feature": features, **found.judged._asdict(), "reason": found.reasons})
    verdicts = verdicts.assign(
        dictionary=name, others=sum(judges.counts), sequences=sequences, tested_in=test.tested_in
    )
    pairs = pd.DataFrame(
        {
            "target": np.repeat(targets, len(features)),
            "feature_a": np.tile(features, len(targets)),
            "feature_b": np.where(found.partners >= 0, found.partners, np.nan).ravel(),
            "cosine": found.swaps.cosine.ravel(),
            **swap_columns(test, found.swaps),
            "group_b": found.groups.ravel(),
        }
    )
    return verdicts, pairs.assign(source=name)


def tested_pairs(verdicts: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs[pairs.feature_a.isin(verdicts.dropna(subset="passed").feature)]


class FamilyFigure(NamedTuple):
    share: Share
    unseen: float  # the share of the width that the text called up too seldom to test
    seeds: int
    role: str  # of the dictionaries in which the features were sought
    relation: str
    tested_in: str  # of the features outside the sample
    sample_size: int  # features whose estimates the model checked

    @property
    def ends(self) -> dict[str, float]:
        return interval_ends(*self.share, 0, self.unseen)


def interval_ends(value: float, draws: np.ndarray, down: float, up: float) -> dict[str, float]:
    """Stretch the interval to hold the value, which at 0% or 100% lies beyond every draw, and then widen it."""
    low, high = interval(draws)
    return {"low": max(-1, min(low, value) - down), "high": min(1, max(high, value) + up)}


def _unseen(verdicts: pd.DataFrame) -> float:
    return ((verdicts.reason == "rare").sum() + unseen_features(verdicts.sequences.to_numpy())) / len(verdicts)


def _passes(partners: pd.DataFrame, names: list[str], width: int) -> np.ndarray:
    """Tell whether each feature is in each dictionary's pairs, as [dictionaries, m]."""
    found = np.zeros((len(names), width), bool)
    found[[names.index(name) for name in partners.target], partners.feature_a] = True
    return found


def family_figure(
    family: str,
    names: list[str],
    verdicts: Sequence[pd.DataFrame],
    partners: Sequence[pd.DataFrame],
    peers: pd.DataFrame,
    mark: float,
    resamples: int,
) -> FamilyFigure:
    """Average over the pairs that are each other's equals or, without any, over the confirmed features.

    `names` may end in a trained witness, which has no verdicts or partners.
    """
    passes, estimated = (
        [
            _passes(own[own[flag] & (own[swap] > mark)], names, len(of))
            for own, of in zip(partners, verdicts, strict=True)
        ]
        for flag, swap in (("passes", "swap"), ("estimate_passes", "estimate"))
    )
    peers = peers.set_index(["source", "target"])
    counts, roles, relations = (
        peers[column].unstack(fill_value=own).loc[names, names].to_numpy(copy=True)
        for column, own in (("counts", False), ("role", "equal"), ("relation", "copy"))
    )
    equal, places = roles == "equal", np.arange(len(names))
    relation = relations[counts][0]  # only one kind counts in a family
    if relation != "copy":
        counts &= (classes(relations == "copy") == places)[:, None]
    origins = classes(relations != "unrelated") if relation == "unrelated" else places
    if (counted := counts & equal & equal.T).any():
        role, involved = "equal", counted.any(axis=1)
    else:
        role, involved = "witness", ~(counts & equal).any(axis=1) & counts.any(axis=1)
        for own, row in zip((*passes, *estimated), [*counts[: len(verdicts)]] * 2, strict=True):
            own[:] = own[row].any(axis=0)
        counted, origins = np.diag(involved)[: len(verdicts)], np.zeros_like(places)
    rng, places = generator("reproducibility", family), places[involved]
    share, sites = family_share(passes, resamples, rng, counted, origins), {*pd.concat(verdicts).tested_in}
    tested_in, errors = AT_HOOK if AT_HOOK in sites else sites.pop(), []
    if {IN_MODEL, AT_HOOK} <= sites:
        for place in places:
            in_sample = (verdicts[place].tested_in == IN_MODEL).to_numpy()
            errors.append((1.0 * passes[place] - estimated[place])[counted[place]].mean(axis=0)[in_sample])
        unsampled = np.array([verdicts[place].passed.count() for place in places]) - list(map(len, errors))
        weights = counted.sum(axis=1) / counted.sum() / list(map(len, verdicts))
        share = corrected(share, errors, unsampled, weights[places], rng)
    unseen = np.mean([_unseen(verdicts[place]) for place in places])
    seeds = len(np.unique(origins[places])) if role == "equal" else len(places)
    return FamilyFigure(share, float(unseen), int(seeds), role, relation, tested_in, sum(map(len, errors)))
