"""The pairs worth considering: each live feature's nearest in the other dictionary, both ways."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from cognates.core.features import Features
from cognates.core.matching.cofiring import cofiring, jaccard_blocks
from cognates.core.segments import distinct_pairs

BLOCK_CELLS = 1 << 24  # cosines held at one time


class Candidates(NamedTuple):
    """Distinct pairs, and what is known of each. All are [pairs]."""

    a: np.ndarray
    b: np.ndarray
    cosine: np.ndarray | None  # signed; None when the directions lie in different spaces
    correlation: np.ndarray | None = None  # None without activations
    jaccard: np.ndarray | None = None

    def similarity(self, absolute: bool = False) -> np.ndarray:
        if self.cosine is None:
            raise ValueError("These dictionaries' directions cannot be compared.")
        return np.abs(self.cosine) if absolute else self.cosine


def cosines(a: Features, b: Features, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 4096):
        at = slice(start, start + 4096)
        out[at] = np.einsum("nd,nd->n", a.directions[rows[at]], b.directions[columns[at]])
    return out.clip(-1, 1)


def nearest(
    a: Features, b: Features, count: int, absolute: bool = False, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(feature of a, feature of b, cosine) for the `count` nearest to each live feature of a."""
    left, right = (torch.from_numpy(side.directions[side.live]).float().to(device) for side in (a, b))
    count = min(count, len(right))
    picks, values = [], []
    for block in left.split(max(1, BLOCK_CELLS // len(right))):
        cosine = block @ right.T
        picks.append((cosine.abs() if absolute else cosine).topk(count, sorted=False).indices)
        values.append(cosine.gather(1, picks[-1]))
    columns, cosine = torch.cat(picks).flatten().cpu(), torch.cat(values).flatten().cpu()
    return np.repeat(a.live, count), b.live[columns.numpy()], cosine.numpy().clip(-1, 1)


def by_direction(a: Features, b: Features, count: int, absolute: bool = False, device: str = "cpu") -> Candidates:
    forward, backward = nearest(a, b, count, absolute, device), nearest(b, a, count, absolute, device)
    rows, columns = np.concatenate([forward[0], backward[1]]), np.concatenate([forward[1], backward[0]])
    keep, _ = distinct_pairs(rows, columns)
    cosine = np.concatenate([forward[2], backward[2]])[keep]
    return _measured(a, b, rows[keep], columns[keep], cosine)


def by_activation(a: Features, b: Features, count: int) -> Candidates:
    """Nearest by shared firings, for dictionaries of different layers or models."""

    def sharing(one: Features, other: Features) -> np.ndarray:
        found = []
        for block, jaccard in jaccard_blocks(one, other):
            values, picks = torch.from_numpy(jaccard).topk(min(count, other.width), sorted=False)
            rows, places = np.nonzero(values.numpy() > 0)
            found.append(np.stack([rows + block.start, picks.numpy()[rows, places]]))
        return np.concatenate(found, axis=1)

    rows, columns = np.concatenate([sharing(a, b), sharing(b, a)[::-1]], axis=1)
    keep, _ = distinct_pairs(rows, columns)
    return _measured(a, b, rows[keep], columns[keep], None)


def measure(a: Features, b: Features, rows: np.ndarray, columns: np.ndarray, directions: bool) -> Candidates:
    """Any pairs of live features, in the order given."""
    return _measured(a, b, rows, columns, cosines(a, b, rows, columns) if directions else None)


def extend(known: Candidates, a: Features, b: Features, rows: np.ndarray, columns: np.ndarray) -> Candidates:
    """Add pairs to the candidates, at their true cosine and co-firing."""
    extra = measure(a, b, rows, columns, directions=known.cosine is not None)
    keep, _ = distinct_pairs(np.concatenate([known.a, rows]), np.concatenate([known.b, columns]))
    return Candidates._make(
        None if old is None or new is None else np.concatenate([old, new])[keep]
        for old, new in zip(known, extra, strict=True)
    )


def _measured(a: Features, b: Features, rows: np.ndarray, columns: np.ndarray, cosine: np.ndarray | None) -> Candidates:
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    if a.activations is None or b.activations is None:
        return Candidates(rows, columns, cosine)
    return Candidates(rows, columns, cosine, *cofiring(a, b, rows, columns))
