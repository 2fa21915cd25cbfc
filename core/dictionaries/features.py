"""A dictionary's features on a shard of text, held sparsely."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

LONG_RUN = 128  # lookups of one feature


class Shard(NamedTuple):
    """Sequences of tokens, and the positions in them that count."""

    tokens: np.ndarray  # [sequences, length]
    places: np.ndarray  # [counted] ascending flat positions: no first position, no special token

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sequence and position of rows of an activation index."""
        return np.divmod(self.places[rows], self.tokens.shape[1])

    def rows(self) -> np.ndarray:
        """Map positions [sequences, length] to rows of an activation index, or to -1 if they do not count."""
        rows = np.full(self.tokens.size, -1)
        rows[self.places] = np.arange(len(self.places))
        return rows.reshape(self.tokens.shape)


@dataclass(frozen=True, eq=False)
class Features:
    """What a matcher is given for each of its two dictionaries."""

    directions: np.ndarray  # [m, d] unit rows
    activations: sparse.csc_array | None = None  # [counted tokens, m]; None when there is no text
    _moved: dict[str, torch.Tensor] = field(default_factory=dict, init=False, repr=False)

    @property
    def width(self) -> int:
        return len(self.directions)

    @property
    def index(self) -> sparse.csc_array:
        if self.activations is None:
            raise ValueError("These features have no activations.")
        return self.activations

    @cached_property
    def by_token(self) -> sparse.csr_array:
        """The index again, for reading rows."""
        return self.index.tocsr()

    @cached_property
    def firings(self) -> np.ndarray:
        return np.diff(self.index.indptr)

    @cached_property
    def mass(self) -> np.ndarray:
        """Mean activation over all counted tokens."""
        return self.index.astype(np.float64).sum(axis=0) / self.index.shape[0]

    @cached_property
    def is_live(self) -> np.ndarray:
        has_direction = np.asarray(self.directions.any(axis=1))
        return has_direction if self.activations is None else has_direction & (self.firings > 0)

    @cached_property
    def live(self) -> np.ndarray:
        """The numbers of the features that have a direction and, given text, fire on it."""
        return np.flatnonzero(self.is_live)

    def at(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the activation of `features[n]` on token `rows[n]`."""
        starts = np.flatnonzero(np.diff(features, prepend=-1))
        if len(rows) < LONG_RUN * len(starts):
            return self.by_token[rows, features]
        # The same feature is asked for many times in a row, so each one's firings are spread out once.
        index, values, column = self.index, np.zeros(len(rows), self.index.dtype), np.zeros(self.index.shape[0])
        for start, stop in pairwise([*starts, len(rows)]):
            own = slice(*index.indptr[features[start] : features[start] + 2])
            column[index.indices[own]] = index.data[own]
            values[start:stop] = column[rows[start:stop]]
            column[index.indices[own]] = 0
        return values

    def scaled(self, features: np.ndarray, values: np.ndarray, device: str) -> torch.Tensor:
        """Multiply the features' directions, which go to the device only once, by values [n] or [n, length]."""
        if device not in self._moved:
            self._moved[device] = torch.from_numpy(self.directions).to(device, torch.float32)
        directions = self._moved[device][torch.tensor(features, dtype=torch.int64, device=device)]
        weights = torch.tensor(values, dtype=torch.float32, device=device)
        return weights[..., None] * (directions if values.ndim == 1 else directions[:, None])

    def beside(self, other: Features) -> Features:
        """Join two dictionaries, numbering the other's features from `self.width`."""
        index = sparse.hstack([self.index, other.index], format="csc")
        return Features(np.concatenate([self.directions, other.directions]), index)
