"""Baseline directions: k-means centroids, principal components and random ones."""

import numpy as np
import torch

from cognates.core.devices import linear
from cognates.core.dictionaries.encoding import BLOCK_CELLS, LEAST_ROWS, OUTLIER_NORM
from cognates.core.dictionaries.features import Features

ROWS_PER_CENTROID = 4  # the fewest at which k-means is tried
MOST_ROWS = 65_536  # unless the width needs more
ITERATIONS = 10
BLOCK_ROWS = 8192
FAINTEST_VARIANCE = 1e-6  # of the first component's; fainter ones are rounding


def _unit(vectors: np.ndarray) -> Features:
    return Features((vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)).astype(np.float32))


def random_directions(width: int, dimension: int, rng: np.random.Generator) -> Features:
    return _unit(rng.standard_normal((width, dimension), np.float32))


def lloyd(rows: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Run k-means from these centroids. One that loses all its rows stays where it is.

    scikit-learn's is slower on an AMD processor, since it does not multiply by `linear`.
    """
    x, means = torch.from_numpy(rows), torch.from_numpy(start)
    for _ in range(ITERATIONS):
        offsets, blocks = means.square().sum(1) / -2, x.split(max(LEAST_ROWS, BLOCK_CELLS // len(means)))
        nearest = torch.from_numpy(np.concatenate([linear(one, means, offsets).numpy().argmax(1) for one in blocks]))
        counts = nearest.bincount(minlength=len(means))[:, None]
        means = torch.where(counts > 0, torch.zeros_like(means).index_add_(0, nearest, x) / counts, means)
    return means.numpy()


def centroids(rows: np.ndarray, width: int, rng: np.random.Generator, gaussian: bool = False) -> Features:
    """Fit unit centroids to the centred rows or, with `gaussian`, to noise of the same covariance."""
    count = min(len(rows), max(MOST_ROWS, ROWS_PER_CENTROID * width))
    x = rows[np.sort(rng.choice(len(rows), count, replace=False))].astype(np.float32)
    norms = np.linalg.norm(x, axis=1)
    x = x[norms <= OUTLIER_NORM * np.median(norms)]  # outliers would pull every centroid their way
    x -= x.mean(axis=0)
    if gaussian:
        variances, axes = np.linalg.eigh((x.T @ x).astype(np.float64) / len(x))
        x = rng.standard_normal(x.shape, np.float32) @ (axes * np.sqrt(variances.clip(0))).T.astype(np.float32)
    # k-means++ takes far longer than the fit itself at these widths.
    return _unit(lloyd(x, x[rng.choice(len(x), width, replace=len(x) < width)]))


def principal_components(rows: np.ndarray) -> Features:
    """Find every axis along which the rows vary. The rows are read in blocks, since they may not fit in memory."""
    total, products = np.zeros(rows.shape[1]), np.zeros((rows.shape[1], rows.shape[1]))
    for start in range(0, len(rows), BLOCK_ROWS):
        block = rows[start : start + BLOCK_ROWS].astype(np.float64)
        total += block.sum(axis=0)
        products += block.T @ block
    variances, axes = np.linalg.eigh(products - np.outer(total, total) / len(rows))
    return _unit(axes.T[variances > FAINTEST_VARIANCE * variances[-1]])
