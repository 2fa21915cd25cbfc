"""Sets of B's features that stand in for one feature of A, each at its own activation. A partner is a set of one.

Sets are held as [sets, size], with their members first and -1 after them.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from cognates.core.dictionaries.features import Features
from cognates.core.matching.candidates import cosines
from cognates.core.seeds import generator
from cognates.core.segments import distinct_pairs, expand


class Firings(NamedTuple):
    """The members that fire in some contexts, ordered by context."""

    contexts: np.ndarray
    members: np.ndarray
    values: np.ndarray


def padded(groups: Sequence[np.ndarray | Sequence[int]]) -> np.ndarray:
    sets = np.full((len(groups), max([1, *map(len, groups)])), -1)
    for row, group in zip(sets, groups, strict=True):
        row[: len(group)] = group
    return sets


def random_set(
    chances: np.ndarray, feature: int, excluded: np.ndarray | Sequence[int] = (), size: int = 1
) -> np.ndarray:
    """Draw the control for a feature of A: `size` of B's, each in proportion to its chance [m].

    Each of B's features has a waiting time of its own, so a small change in the chances seldom changes the draw.
    """
    others = np.setdiff1d(np.flatnonzero(chances), excluded, assume_unique=True)
    waits = generator("control", feature).exponential(size=len(chances))[others] / chances[others]
    return others[np.argsort(waits)[:size]]


def members_firing(b: Features, sets: np.ndarray, owners: np.ndarray, rows: np.ndarray) -> Firings:
    """Find which members of the set `owners[n]` fire on the token `rows[n]`."""
    contexts, places = expand((sets >= 0).sum(axis=1)[owners])
    members = sets[owners[contexts], places]
    values = b.at(rows[contexts], members)
    firing = np.flatnonzero(values > 0)
    return Firings(contexts[firing], members[firing], values[firing])


def errors_at_hook(a: Features, b: Features, features: np.ndarray, values: np.ndarray, firing: Firings) -> np.ndarray:
    """Return |a_i w_i - sum(a_j w_j)|² in each context, from the cosines alone. A's features and values are given."""

    def cosines_of(side: Features, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        once, pair = distinct_pairs(first, second)
        return cosines(side, b, first[once], second[once])[pair]

    at, members, theirs = firing.contexts, firing.members, firing.values.astype(np.float64)
    terms = theirs * (theirs - 2 * values[at] * cosines_of(a, features[at], members))
    for lag in count(1):  # the members that fire together
        if not len(both := np.flatnonzero(at[lag:] == at[:-lag])):
            break
        terms[both] += 2 * theirs[both] * theirs[both + lag] * cosines_of(b, members[both], members[both + lag])
    return (values.astype(np.float64) ** 2 + np.bincount(at, terms, len(values))).clip(min=0)
