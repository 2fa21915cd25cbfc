"""Which child covers each of a parent's firings, and whether the uncovered ones are absorbed by another feature."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from cognates.core.dictionaries.features import Features
from cognates.core.matching.search import product_blocks
from cognates.core.segments import best_within, distinct_pairs, expand, rank_within

# Both are shares of the parent's activation, written along its direction.
TAKEN_FROM = 0.25  # by the children together
ABSORBED_FROM = 0.5  # by one other feature, which carries the parent's direction inside its own
EXAMPLES = 3  # for each child, for the absorbed firings, and for the rest


class Parent(NamedTuple):
    """A feature's firings, and what the larger dictionary does on them."""

    feature: int
    rows: np.ndarray  # [firings] ascending
    values: np.ndarray  # [firings] its activations
    codes: sparse.csr_array  # [firings, larger width]
    cosines: np.ndarray  # [larger width]


def parents_of(smaller: Features, larger: Features, features: np.ndarray, device: str = "cpu") -> Iterator[Parent]:
    """Go through these features, holding the cosines of one block at a time."""
    index = smaller.index.sorted_indices()
    left, right = (torch.from_numpy(side).to(device) for side in (smaller.directions[features], larger.directions))
    for block, products in product_blocks(left, right):
        for feature, cosines in zip(features[block], products.cpu().numpy(), strict=True):
            own = slice(*index.indptr[feature : feature + 2])
            rows = index.indices[own]
            yield Parent(int(feature), rows, index.data[own].astype(np.float64), larger.by_token[rows], cosines)


class Handover(NamedTuple):
    """All are [firings]."""

    child: np.ndarray  # the one that writes most of the parent there, or -1
    absorber: np.ndarray  # where no child takes it, the feature that has absorbed it, or -1


def hand_over(parent: Parent, children: np.ndarray) -> Handover:
    count, features = len(parent.rows), parent.codes.indices
    firings = expand(np.diff(parent.codes.indptr))[0]
    written = parent.codes.data * parent.cosines[features] / parent.values[firings]

    def leader(among: np.ndarray) -> np.ndarray:
        return np.append(features[among], -1)[best_within(firings[among], written[among], count)]

    is_child = np.isin(features, children)
    taken = (np.bincount(firings, written * is_child, count) >= TAKEN_FROM)[firings]
    return Handover(leader(taken & is_child), leader(~taken & (written >= ABSORBED_FROM)))


def left_over(parent: Parent, found: Handover, weights: np.ndarray) -> tuple[float, float]:
    """Return the shares of the parent's weighted squared activation that no child covers, and that are absorbed."""
    job = weights[parent.rows] * parent.values**2
    return float(job @ (found.child < 0) / job.sum()), float(job @ (found.absorber >= 0) / job.sum())


def strongest_examples(parent: Parent, found: Handover, sequences: np.ndarray) -> np.ndarray:
    """Choose the strongest firings of each kind, at most one from a sequence, and list them strongest first."""
    order = np.argsort(-parent.values, kind="stable")
    kinds = np.where(found.child >= 0, found.child + 2, found.absorber >= 0)[order]
    once = np.sort(distinct_pairs(kinds, sequences[parent.rows[order]])[0])
    return order[once[rank_within(kinds[once], once) < EXAMPLES]]
