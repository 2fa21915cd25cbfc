"""Entropic optimal transport on a sparse support.

Minimises `sum P C + epsilon * sum P (log P - 1)` over plans P with the given marginals that are zero
off the support (Cuturi, 2013). POT has no sparse solver, and its dense one needs memory for every pair.
"""

import numpy as np
from scipy import sparse

from cognates.core.errors import InputError

TOLERANCE = 1e-5  # misplaced mass, as a share of the total
OVERSHOOT = 1.9


class NotConvergedError(InputError):
    """The plan does not meet its marginals, so nothing may be read from it."""


def _rescaled(scaling: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Step past Sinkhorn's update wherever that still raises the dual objective.

    Near-identical dictionaries make a nearly diagonal kernel, on which plain updates crawl.
    """
    step = np.log(ratio)
    # The dual's gain is proportional to w*step - exp((w-1)*step) + exp(-step): positive below 0.3.
    return scaling * np.exp(np.where(np.abs(step) < 0.25, OVERSHOOT * step, step))


def sinkhorn(
    rows: np.ndarray,
    columns: np.ndarray,
    cost: np.ndarray,
    supply: np.ndarray,
    demand: np.ndarray,
    epsilon: float,
    iterations: int = 20_000,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """The mass on each distinct edge (rows[n], columns[n]). Marginals are positive, with equal sums."""
    weights = np.exp(-cost.astype(np.float64) / epsilon)
    kernel = sparse.csr_array((weights, (rows, columns)), shape=(len(supply), len(demand)))
    transposed = kernel.T.tocsr()
    u, v = np.ones(len(supply)), np.ones(len(demand))
    received = transposed @ u
    error = np.inf
    with np.errstate(all="ignore"):  # overflow shows as an error that is not finite
        for _ in range(iterations):
            sent = u * (kernel @ v)
            error = (np.abs(sent - supply).sum() + np.abs(v * received - demand).sum()) / supply.sum()
            if error < tolerance:
                return u[rows] * weights * v[columns]
            if not np.isfinite(error):
                break
            u = _rescaled(u, supply / sent)
            received = transposed @ u
            v = _rescaled(v, demand / (v * received))
    state = f"{error:.1e} of its mass was still misplaced" if np.isfinite(error) else "it overflowed"
    raise NotConvergedError(
        f"Transport at epsilon {epsilon} did not converge in {iterations} iterations: {state}. "
        "Raise matching.epsilon or matching.iterations in the study file."
    )
