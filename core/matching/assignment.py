"""Optimal one-to-one assignment, and the PW-MCC that rests on it."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from cognates.core.features import Features
from cognates.core.matching.candidates import Candidates, by_direction
from cognates.core.matching.pairs import Pairs, ranked

DENSE_CELLS = 1 << 26  # up to 8,192 squared, PW-MCC considers every pair
RESOLUTION = 1e6  # SciPy's sparse solver can stall on costs that differ by rounding error


def assign(candidates: Candidates, absolute: bool = False) -> Pairs:
    """The pairs with the largest total cosine. Leaving a feature out is worth a cosine of 0."""
    similarity = candidates.similarity(absolute)
    rows, columns = candidates.a, candidates.b
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    # A private dummy column for each row makes a full matching exist, and no cost is a stored zero.
    own = np.arange(height, dtype=np.int32)
    cost = np.round(RESOLUTION * (2 - np.append(similarity, np.zeros(height))))
    graph = sparse.csr_array((cost, (np.append(rows, own), np.append(columns, width + own))))
    chosen = min_weight_full_bipartite_matching(graph)[1][rows] == columns
    return ranked(rows[chosen], columns[chosen], similarity[chosen])


def pw_mcc(a: Features, b: Features, candidates: int = 256) -> float:
    """Mean absolute cosine of the live features under the optimal assignment."""
    if len(a.live) * len(b.live) <= DENSE_CELLS:
        similarity = np.abs(a.directions[a.live] @ b.directions[b.live].T)
        return float(similarity[linear_sum_assignment(similarity, maximize=True)].mean())
    a, b = (Features(side.directions[side.live]) for side in (a, b))
    pairs = assign(by_direction(a, b, candidates, absolute=True), absolute=True)
    return float(pairs.score.sum() / min(a.width, b.width))
