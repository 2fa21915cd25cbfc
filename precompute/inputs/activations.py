"""A user's activations, from any model: [items, d], or [items, positions, d]. A row of zeros is padding."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import Tensor

from cognates.core.errors import InputError
from cognates.core.swaps.arrays import Layout
from cognates.precompute.inputs.files.arrays import is_parquet, read_blocks, shards_in
from cognates.precompute.inputs.files.columns import column_key
from cognates.precompute.inputs.items import Items, items_in_memory, read_items
from cognates.precompute.inputs.tensors import IN_MEMORY, Block, as_tensor, blocks_in, numbered_groups, present_rows


def blocks_of(source: Tensor | tuple[Path, ...]) -> Iterator[Block]:
    if isinstance(source, Tensor):
        yield from blocks_in(source)
        return
    for path in source:
        start = 0
        for block in read_blocks(path):
            yield str(path), start, block
            start += len(block)


@dataclass(frozen=True)
class StoredActivations:
    content: str  # a hash of the values, texts and groups, so it is the same in any format
    name: str = field(compare=False)
    source: Tensor | tuple[Path, ...] = field(compare=False, repr=False)
    layout: Layout = field(compare=False, repr=False)
    texts: list[str] | None = field(compare=False, repr=False)  # for each item
    dimension: int = field(compare=False)
    has_positions: bool = field(compare=False)

    def rows(self, items: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the rows of these ascending items as float32, without the padding."""
        wanted, done = np.zeros_like(self.layout.present), 0
        wanted[items] = self.layout.present[items]
        for _, _, block in blocks_of(self.source):
            block = block.reshape(len(block), -1, self.dimension)
            if (kept := wanted[done : done + len(block), : block.shape[1]]).any():
                yield block.float().cpu().numpy()[kept]
            if (done := done + len(block)) > items[-1]:
                return

    def sample(self, count: int) -> Tensor:
        """Return about `count` rows from all over the items."""
        filled = np.flatnonzero(self.layout.present.any(axis=1))
        wanted = count if self.layout.present.shape[1] == 1 else count // 8
        rows = np.concatenate(list(self.rows(filled[:: max(1, len(filled) // wanted)])))
        return torch.from_numpy(rows[:: max(1, len(rows) // count)])


def _files(path: Path, items: object) -> tuple[Path, ...]:
    """Return the file itself, or the shards in a folder, which may hold the items too."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a .npy, .pt, safetensors or Parquet file, or a folder of them.")
    if not path.is_dir():
        return (path,)
    listed = items.resolve() if isinstance(items, Path) else None
    if not (files := tuple(file for file in shards_in(path) if file.resolve() != listed)):
        raise InputError(f"{path} holds no .npy, .pt, safetensors or Parquet file. Name the folder of the shards.")
    return files


def _own_items(source: Tensor | tuple[Path, ...], column: str | None) -> Items | None:
    """Read the texts and groups that lie beside the vectors in Parquet."""
    if isinstance(source, Tensor) or not all(map(is_parquet, source)):
        return None
    names = set(map(column_key, pq.read_schema(source[0]).names))
    return read_items(source, column) if column or names & {"text", "group"} else None


def find_activations(
    given: Any, listed: Any, dimensions: Mapping[str, int], column: str | None = None, encoding: str | None = None
) -> StoredActivations:
    """Read activations through once, to check them and to hash them. They and their items are paths, or in memory."""
    given, listed = (Path(one).expanduser() if isinstance(one, str | Path) else one for one in (given, listed))
    source, items = _files(given, listed) if isinstance(given, Path) else as_tensor(given), None
    if listed is not None:
        items = read_items([listed], column, encoding) if isinstance(listed, Path) else items_in_memory(listed, column)
    digest, shapes = hashlib.sha256(), set()

    def hashed() -> Iterator[Block]:
        for name, start, block in blocks_of(source):
            yield name, start, block  # which is checked first
            digest.update(block.float().cpu().contiguous().numpy().data)
            shapes.add((block.ndim, block.shape[-1]))

    present = present_rows(hashed(), dimensions)
    if items := items or _own_items(source, column):
        items = items.first(len(present))
    groups = numbered_groups(items and items.groups, len(present), items.origin if items else "")
    ((axes, dimension),), texts = shapes, items.texts if items and any(items.texts) else None
    for part in (present.tobytes(), groups.tobytes(), json.dumps([axes, present.shape, texts]).encode()):
        digest.update(part)
    name = IN_MEMORY if isinstance(source, Tensor) else (source[0].parent if source[1:] else source[0]).resolve().name
    return StoredActivations(digest.hexdigest(), name, source, Layout(present, groups), texts, dimension, axes == 3)
