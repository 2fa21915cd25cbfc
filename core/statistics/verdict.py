"""When a partner passes the swap test."""

import numpy as np

LOWEST_MARK = 0.5
FEWEST_CONTEXTS = 5


def tested(swap: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    return (contexts >= FEWEST_CONTEXTS) & ~np.isnan(swap)


def pass_mark(runner_up_swaps: np.ndarray, control_pass_rate: float) -> float:
    """The swap that a partner must exceed: at most `control_pass_rate` of these runners-up do."""
    if not len(runner_up_swaps):
        return LOWEST_MARK
    return max(LOWEST_MARK, float(np.quantile(runner_up_swaps, 1 - control_pass_rate, method="inverted_cdf")))
