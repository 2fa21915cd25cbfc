"""Index arithmetic on arrays that are divided into groups."""

import numpy as np


def rank_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Rank each item in its group, from 0, by ascending key. Ties keep their order."""
    order = np.lexsort((keys, groups))
    ordered = groups[order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks


def best_within(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Find the index of the first largest value in each of `size` groups, or -1 if it is empty."""
    peak = np.full(size, -np.inf, values.dtype)
    np.maximum.at(peak, groups, values)
    winners = np.flatnonzero(values == peak[groups])
    best = np.full(size, len(groups))
    np.minimum.at(best, groups[winners], winners)
    return np.where(best < len(groups), best, -1)


def distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct pair first occurs, in sorted order, and which of those each item is."""
    keys = first.astype(np.int64) << 32 | second
    order = None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")
    is_new = np.diff(keys if order is None else keys[order], prepend=np.iinfo(np.int64).min) != 0
    once, which = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    if order is None:
        return once, which
    unsorted = np.empty_like(which)
    unsorted[order] = which
    return order[once], unsorted


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the items of groups of these sizes: [2, 1] gives groups [0, 0, 1] and places [0, 1, 0]."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


def leading_within(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Find the indices, ascending, of each group's `count` largest values. Ties go to the earlier."""
    is_large = np.bincount(groups) > count
    leads = ~is_large[groups]
    if not leads.all():
        # Deal each large group into piles. The `count`-th largest of their maxima is a lower bound on its top `count`.
        at, piles = np.flatnonzero(~leads), 2 * count
        numbers, own = (np.cumsum(is_large) - 1)[groups[at]], values[at]
        peaks = np.full((is_large.sum(), piles), -np.inf, values.dtype)
        np.maximum.at(peaks.ravel(), numbers * piles + np.random.default_rng(0).integers(piles, size=len(at)), own)
        few = at[own >= np.partition(peaks, count, axis=1)[:, count][numbers]]
        leads[few[rank_within(groups[few], -values[few]) < count]] = True
    return np.flatnonzero(leads)
