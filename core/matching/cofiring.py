"""How features of two dictionaries fire together, from sparse products in blocks of features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from cognates.core.devices import linear
from cognates.core.dictionaries.features import Features

BLOCK_CELLS = 1 << 22  # pairs of features held densely at one time
DENSE_SPEED = 200  # multiplications of a dense float32 product in the time of one in a sparse product
DENSIFYING = 200  # and in the time that it takes to write out one cell


class Cofiring(NamedTuple):
    correlation: np.ndarray  # Pearson's r over the tokens where either feature is active
    jaccard: np.ndarray  # similarity of the sets of tokens


def dense_product(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Return left @ right as an array. Where over about one cell in ten is filled, a dense product is quicker."""
    (height, inner), width = left.shape, right.shape[1]
    steps = int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
    if steps * DENSE_SPEED * 4 / left.dtype.itemsize <= inner * (height * width + DENSIFYING * (height + width)):
        return (left @ right).toarray()
    size, by_column = max(1, BLOCK_CELLS // max(height, width)), left.tocsc()
    total = np.zeros((height, width), np.result_type(left.dtype, right.dtype))
    for start in range(0, inner, size):
        parts = by_column[:, start : start + size].toarray(order="C"), right[start : start + size].toarray().T
        total += linear(*(torch.from_numpy(part.astype(total.dtype, copy=False)) for part in parts)).numpy()
    return total


def products(a: sparse.csc_array, b: sparse.csc_array, binary: bool) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of a.T @ b or, with `binary`, of the counts of shared firings."""
    left, right = a.T.astype(np.float64), b.tocsr().astype(np.float64)
    if binary:
        left.data[:], right.data[:] = 1, 1
    size = max(1, BLOCK_CELLS // b.shape[1])
    for start in range(0, a.shape[1], size):
        block = slice(start, min(start + size, a.shape[1]))
        yield block, dense_product(left[block], right)


def jaccard_blocks(a: Features, b: Features) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks of a's features, and their Jaccard similarity with all of b's."""
    for block, both in products(a.index, b.index, binary=True):
        yield block, both / np.maximum(a.firings[block, None] + b.firings - both, 1)


def _shared(a: Features, b: Features, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the tokens on which each pair both fire, and sum their products."""
    both, product = np.zeros((2, len(rows)))
    by_token = [np.bincount(side.index.indices, minlength=side.index.shape[0]) for side in (a, b)]
    walked = np.cumsum(a.firings[rows].astype(np.int64) + b.firings[columns])
    if len(rows) and walked[-1] < by_token[0] @ by_token[1]:  # fewer steps than there are co-firings
        cuts = np.searchsorted(walked, np.arange(BLOCK_CELLS, walked[-1], BLOCK_CELLS))
        for at in np.split(np.arange(len(rows)), cuts):
            cells = a.index[:, rows[at]].astype(np.float64).multiply(b.index[:, columns[at]]).tocsc()
            both[at], product[at] = np.diff(cells.indptr), cells.sum(axis=0)
        return both, product
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(a.width + 1))
    for sums, binary in ((both, True), (product, False)):
        for block, dense in products(a.index, b.index, binary):
            here = order[starts[block.start] : starts[block.stop]]
            sums[here] = dense[rows[here] - block.start, columns[here]]
    return both, product


def cofiring(a: Features, b: Features, rows: np.ndarray, columns: np.ndarray) -> Cofiring:
    """Measure the pairs (rows[n], columns[n]) of live features."""
    both, product = _shared(a, b, rows, columns)
    either = a.firings[rows] + b.firings[columns] - both

    def moments(side: Features, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = side.index.astype(np.float64)
        total, squares = values.sum(axis=0)[at], values.power(2).sum(axis=0)[at]
        spread = squares - total**2 / either
        return total, spread, spread <= 1e-12 * squares

    total_a, spread_a, constant_a = moments(a, rows)
    total_b, spread_b, constant_b = moments(b, columns)
    undefined = constant_a | constant_b
    r = (product - total_a * total_b / either) / np.sqrt(np.where(undefined, 1, spread_a * spread_b))
    # Two features that are constant on the very same tokens agree; one constant alone says nothing.
    r = np.where(undefined, constant_a & constant_b, r.clip(-1, 1))
    return Cofiring(r.astype(np.float32), (both / either).astype(np.float32))
