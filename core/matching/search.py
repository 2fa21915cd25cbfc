"""Each row's and each column's largest cosines, from one pass over the product of two sets of directions.

Ranking every cosine costs more than computing it. So a sample gives each row and column a floor that
nearly always leaves enough above it, the pass keeps only those, and the few that fall short are done again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cognates.core.devices import batch_multiplier, linear
from cognates.core.selection import largest_in_rows

BLOCK_CELLS = 1 << 24  # cosines held at one time
SAMPLED = 16  # how many of a row's or column's top cosines its sample is expected to hold
OPPOSITE_RANK = 3  # in a row's sample: about its 48 largest


class Neighbours(NamedTuple):
    nearest: sparse.csr_array  # [rows, columns] signed cosines
    opposite: sparse.csr_array  # each row's most negative ones, if they were asked for


def product_blocks(left: Tensor, right: Tensor, copies: int = 1) -> Iterator[tuple[slice, Tensor]]:
    """Yield left @ right.T in blocks, each small enough to hold `copies` of it."""
    size = max(1, BLOCK_CELLS * batch_multiplier(left.device) // copies // len(right))
    for start in range(0, len(left), size):
        block = left[start : start + size]
        yield slice(start, start + len(block)), linear(block, right)


def _top(left: Tensor, right: Tensor, count: int, absolute: bool) -> tuple[Tensor, Tensor]:
    picks, values = [], []
    for _, cosine in product_blocks(left, right):
        picks.append(largest_in_rows(cosine.abs() if absolute else cosine, count)[1])
        values.append(cosine.gather(1, picks[-1]))
    return torch.cat(picks), torch.cat(values)


def top(left: Tensor, right: Tensor, count: int, absolute: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and signed cosines of each row's `count` largest, unordered, both [rows, count]."""
    columns, values = _top(left, right, count, absolute)
    return columns.cpu().numpy(), values.cpu().numpy()


def _sampled(left: Tensor, right: Tensor, count: int, absolute: bool) -> np.ndarray:
    """Return the top of a sample of each row's cosines, descending. About 1.7 `count` of the row exceed the last."""
    sample = np.sort(np.random.default_rng(0).choice(len(right), len(right) * SAMPLED // count, replace=False))
    values = top(left, right[sample], SAMPLED + 12, absolute)[1]
    return -np.sort(-np.abs(values) if absolute else -values)


def _cells(cosine: Tensor, floors: list[np.ndarray], below: bool = False) -> np.ndarray:
    """Return the flat indices over any of the floors. NumPy compares and counts several times as fast as torch."""
    values = cosine.numpy()
    passed = values < floors[0] if below else values > floors[0]
    for floor in floors[1:]:
        passed |= values > floor
    return np.flatnonzero(passed)


def _block(cosine: Tensor, flat: np.ndarray) -> sparse.csr_array:
    values = cosine.flatten()[flat].numpy()
    starts = np.searchsorted(flat, np.arange(len(cosine) + 1) * cosine.shape[1]).astype(np.int32)
    return sparse.csr_array((values, flat.astype(np.int32) % np.int32(cosine.shape[1]), starts), tuple(cosine.shape))


def _leading(
    kept: sparse.csr_array, floors: np.ndarray, left: Tensor, right: Tensor, count: int, absolute: bool
) -> sparse.csr_array:
    """Take each row's `count` largest, from the kept cosines where they are sure to be among them."""
    columns, values = np.zeros((len(left), count), np.int32), np.zeros((len(left), count), np.float32)
    short = np.zeros(len(left), bool)
    for start in range(0, len(left), 1024):
        at = slice(start, start + 1024)
        part = kept[at]
        sizes = np.abs(part.data) if absolute else part.data
        over = np.flatnonzero(sizes > np.repeat(floors[at], np.diff(part.indptr)))
        edges = np.searchsorted(over, part.indptr)
        counts = np.diff(edges)
        short[at] = counts < count
        if len(over):
            padded = np.full((len(counts), max(count, counts.max())), -np.inf, np.float32)
            padded[np.arange(padded.shape[1]) < counts[:, None]] = sizes[over]
            largest = padded >= np.partition(padded, -count)[:, -count, None]
            short[at] |= largest.sum(axis=1) != count  # a tie at the last place
            sure = ~short[at]
            chosen = over[(np.flatnonzero(largest[sure]) % padded.shape[1]).reshape(-1, count) + edges[:-1][sure, None]]
            columns[at][sure], values[at][sure] = part.indices[chosen], part.data[chosen]
    if short.any():
        columns[short], values[short] = _ordered(*top(left[np.flatnonzero(short)], right, count, absolute))
    return _matrix(columns, values, len(right))


def _ordered(columns: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = columns.argsort(axis=1)
    return np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)


def _matrix(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """Store cosines plus 2, since a sparse union would drop a zero and prefer it to a negative."""
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    shifted = values.ravel().astype(np.float64) + 2
    return sparse.csr_array((shifted, columns.ravel().astype(np.int32, copy=False), starts), (len(columns), width))


def _most_negative(left: Tensor, right: Tensor, wanted: bool) -> sparse.csr_array:
    if not wanted:
        return sparse.csr_array((len(left), len(right)), dtype=np.float32)
    columns, values = _ordered(*top(-left, right, min(OPPOSITE_RANK * SAMPLED, len(right)), False))
    opposite = _matrix(columns, -values, len(right))
    opposite.data = (opposite.data - 2).astype(np.float32)
    return opposite


def union_on_device(left: Tensor, right: Tensor, count: int, absolute: bool) -> sparse.csr_array:
    """Rank every row and column where the directions are. On a GPU that is faster than sampling on the host."""
    height, width = len(left), len(right)
    columns, by_row = _top(left, right, min(count, width), absolute)
    rows, by_column = _top(right, left, min(count, height), absolute)
    row_starts, every_column = (torch.arange(size, device=left.device) for size in (height + 1, width))
    row_starts *= width
    cells = torch.cat([(row_starts[:-1, None] + columns).flatten(), (rows * width + every_column[:, None]).flatten()])
    cells, inverse = cells.unique(return_inverse=True)
    values = torch.cat([by_row.flatten(), by_column.flatten()])
    values = values.new_full(cells.shape, -1).scatter_reduce_(0, inverse, values, "amax").clamp_(max=1)
    parts = values, (cells % width).int(), torch.searchsorted(cells, row_starts).int()
    return sparse.csr_array(tuple(part.cpu().numpy() for part in parts), (height, width))


def both_ways(left: Tensor, right: Tensor, count: int, absolute: bool = False, opposites: bool = False) -> Neighbours:
    """Find the union of each row's and each column's `count` largest cosines. Ties for last go either way."""
    if left.device.type != "cpu":
        return Neighbours(union_on_device(left, right, count, absolute), _most_negative(left, right, opposites))
    sides = (left, right), (right, left)
    if count < 8 * SAMPLED or min(len(left), len(right)) < 8 * count:
        halves = [_matrix(*_ordered(*top(a, b, min(count, len(b)), absolute)), len(b)) for a, b in sides]
        opposite = _most_negative(left, right, opposites)
    else:
        by_row, by_column = (_sampled(a, b, count, absolute) for a, b in sides)
        floors = by_row[:, -1].copy(), by_column[:, -1].copy()
        strong = -np.abs(by_row[:, OPPOSITE_RANK - 1])  # as far below zero as its largest few are above
        near, far = [], []
        for at, cosine in product_blocks(left, right):
            sizes = cosine.abs() if absolute else cosine
            near.append(_block(cosine, _cells(sizes, [floors[0][at, None], floors[1]])))
            far.append(
                _block(cosine, _cells(cosine, [strong[at, None]], below=True) if opposites else np.zeros(0, int))
            )
        kept, opposite = sparse.vstack(near, format="csr"), sparse.vstack(far, format="csr")
        del near, far
        halves = [_leading(kept, floors[0], left, right, count, absolute)]
        kept = kept.T.tocsr()
        halves.append(_leading(kept, floors[1], right, left, count, absolute))
        del kept
    union = halves[0].maximum(halves.pop().T.tocsr())
    union.data = (union.data - 2).astype(np.float32).clip(-1, 1)
    return Neighbours(union, opposite)


def rows_of(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
