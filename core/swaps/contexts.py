"""Choose the places where a feature is tested."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cognates.core.dictionaries.features import Features
from cognates.core.segments import expand, rank_within


class Contexts(NamedTuple):
    """Ordered by feature. All three are [contexts]."""

    features: np.ndarray
    rows: np.ndarray  # of the activation index
    values: np.ndarray  # the feature's activation there

    def take(self, which: np.ndarray | slice) -> Contexts:
        return Contexts(self.features[which], self.rows[which], self.values[which])

    def only(self, features: np.ndarray) -> Contexts:
        return self.take(np.isin(self.features, features, kind="table"))

    def counts(self, features: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.features, features, side="right") - np.searchsorted(self.features, features)

    def of(self, features: np.ndarray) -> tuple[Contexts, np.ndarray, np.ndarray]:
        """Return each listed feature's contexts in turn, the place in the list that each is for, and their counts."""
        owners, places = expand(counts := self.counts(features))
        return self.take(np.searchsorted(self.features, features)[owners] + places), owners, counts


def firings_of(side: Features, features: np.ndarray) -> Contexts:
    """List every firing of these ascending features, each feature's in the order of the text."""
    index = side.index[:, features]
    index.sort_indices()
    return Contexts(np.repeat(features, np.diff(index.indptr)), index.indices, index.data)


def all_contexts(side: Features) -> Contexts:
    """List every firing, each feature's strongest first."""
    index = side.index
    # A positive float's bits sort as it does. With its place in the low half, a key needs no slow stable sort.
    keys = (~index.data.astype(np.float32).view(np.uint32)).astype(np.uint64) << np.uint64(32)
    keys |= np.arange(index.nnz, dtype=np.uint64)
    for start, stop in pairwise(index.indptr):
        keys[start:stop].sort()
    order = keys.astype(np.uint32)
    return Contexts(np.repeat(np.arange(side.width), side.firings), index.indices[order], index.data[order])


def spread_contexts(side: Features, count: int, rng: np.random.Generator) -> Contexts:
    """Draw one firing from each of `count` equal slices of a feature's firings, strongest first."""
    counts = np.minimum(side.firings, count)
    features, slices = expand(counts)
    firings, parts = side.firings[features].astype(np.int64), counts[features]
    places = rng.integers(slices * firings // parts, (slices + 1) * firings // parts)
    return all_contexts(side).take(side.index.indptr[features] + places)


def common_contexts(side: Features, count: int | None, priority: np.ndarray) -> Contexts:
    """Take each feature's `count` firings of lowest finite priority [rows].

    Dictionaries that share the priorities sample the same tokens wherever their features agree.
    """
    firings = Contexts(expand(side.firings)[0], side.index.indices, side.index.data)
    firings = firings.take(np.isfinite(priority[firings.rows]))
    if count is None:
        return firings
    return firings.take(rank_within(firings.features, priority[firings.rows]) < count)
