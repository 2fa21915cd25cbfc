"""Read one large array, a block of its first axis at a time, from a tensor file or from Parquet."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from cognates.core.errors import InputError
from cognates.precompute.inputs.files.columns import column_key
from cognates.precompute.inputs.files.containers import SUFFIXES, natural_order, open_container, stores_every_value
from cognates.precompute.inputs.files.tables import KINDS
from cognates.precompute.inputs.files.unpacking import BLOCK, reading
from cognates.precompute.inputs.tensors import block_rows

_NAMES = ("activations", "activation", "embeddings", "embedding", "vectors", "vector")


def is_parquet(path: Path) -> bool:
    return KINDS.get(path.suffix.lower()) == "parquet"


def shards_in(folder: Path) -> list[Path]:
    """List a folder's array files by name, with their numbers in order, so that shard-2 precedes shard-10."""
    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES or is_parquet(path))
    return sorted(found, key=natural_order)


def _chosen(names: list[str], path: Path) -> str:
    """Choose a file's only array, or the only one with a telling name."""
    names = [name for name in names if column_key(name) in _NAMES] or names
    if len(names) != 1:
        held = f"several arrays ({', '.join(names[:8])})" if names else "no matrix of numbers"
        raise InputError(f"{path} holds {held}. Save the vectors alone, or under the name 'activations'.")
    return names[0]


def _mapped(path: Path) -> tuple[str, Tensor]:
    kind, content = open_container(path)
    arrays = [name for name, value in content.items() if isinstance(value, Tensor) and value.ndim > 1]
    arrays = [name for name in arrays if content[name].is_floating_point()] or arrays  # a mask or ids may be beside it
    tensor = content[_chosen(arrays, path)].detach()
    if not stores_every_value(tensor):
        raise InputError(f"{path} does not store every value of its array. Save it as a dense tensor.")
    return kind, tensor


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _stacked(lists: pa.Array, path: Path) -> np.ndarray:
    """Turn lists of numbers into [n, d], and lists of those into [n, positions, d], padded with zeros."""
    values, lengths = lists.flatten(), lists.value_lengths().fill_null(0).to_numpy()
    if _is_list(values.type):
        rows, present = _stacked(values, path), np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros((*present.shape, *rows.shape[1:]), rows.dtype)
        padded[present] = rows
        return padded
    if len(np.unique(lengths)) != 1 or not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        raise InputError(f"{path} has cells that are empty, not numbers or of unequal length. Save one vector a row.")
    return values.to_numpy(zero_copy_only=False).reshape(len(lists), lengths[0])


def _parquet_blocks(path: Path) -> Iterator[np.ndarray]:
    """Read the column of vectors or, in a table without one, every column of floats."""
    with reading(path), path.open("rb") as raw:
        file = pq.ParquetFile(raw, buffer_size=BLOCK, pre_buffer=False)
        lists = [column.name for column in file.schema_arrow if _is_list(column.type)]
        floats = [column.name for column in file.schema_arrow if pa.types.is_floating(column.type)]
        names = floats if floats and not lists else [_chosen(lists, path)]
        for batch in file.iter_batches(256, columns=names, use_threads=False):
            yield _stacked(batch[0], path) if lists else batch.to_pandas().to_numpy()


def read_blocks(path: Path) -> Iterator[Tensor]:
    if is_parquet(path):
        yield from map(torch.tensor, _parquet_blocks(path))
        return
    kind, array = _mapped(path)
    for start in range(0, len(array), size := block_rows(array)):
        if start and kind != "npz":
            array = _mapped(path)[1]  # mapped anew, so that the pages that were read leave memory
        yield array[start : start + size]


def read_whole(path: Path) -> Tensor:
    """Return the array for reading in any order. A tensor file stays on disk."""
    if not is_parquet(path):
        return _mapped(path)[1]
    blocks = list(read_blocks(path))
    if len({block.shape[1:] for block in blocks}) != 1:
        raise InputError(f"{path} has no vectors, or vectors of unequal length. Save one vector a row.")
    return torch.cat(blocks)
