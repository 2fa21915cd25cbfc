"""Keep clean runs of a model, which every job on a shard would otherwise repeat.

Runs that exceed the memory budget go to an anonymous temporary file, so memory does not grow with the text.
"""

import ctypes
import shutil
import sys
import tempfile
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor

from cognates.precompute.inputs.models.sizes import memory_of

MEMORY_BYTES = 1 << 30  # on a CPU, and never more than a sixteenth of the memory
TRIM_BYTES = 1 << 28  # written between two trims of the heap
DISK_BYTES = 1 << 35  # and never more than a quarter of what is free


def _release_freed_memory() -> None:
    """Have glibc return the holes that evicted runs leave in its heap, which came to 0.7 GB on 100,000 tokens."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _bytes(tensor: Tensor) -> Any:
    return tensor.contiguous().view(torch.uint8).numpy()  # NumPy has no bfloat16


class KeptRuns(LRUCache[Hashable, list[Tensor]]):
    """A cache that, on a CPU, writes the runs that it evicts to disk. On a GPU, recomputing is faster."""

    put = LRUCache.__setitem__

    def __init__(self, device: torch.device) -> None:
        total, free = memory_of(str(device))
        # On a GPU, a quarter of what the model's weights have left, so that the rest is there for the edits.
        memory = max(1, free // 4) if device.type == "cuda" else min(MEMORY_BYTES, total // 16)
        super().__init__(memory, getsizeof=lambda tensors: min(memory, sum(tensor.nbytes for tensor in tensors)))
        self._written: dict[Hashable, tuple[int, list[tuple[torch.Size, torch.dtype]]]] = {}
        self._file: Any = None
        self._end, self._disk = 0, DISK_BYTES if device.type == "cpu" else 0

    def get(self, key: Hashable, default: Any = None) -> Any:
        if key not in self._written:
            return super().get(key, default)
        start, forms = self._written[key]
        tensors = [torch.empty(shape, dtype=dtype, device="cpu") for shape, dtype in forms]
        self._file.seek(start)
        return tensors if all(self._file.readinto(_bytes(tensor)) == tensor.nbytes for tensor in tensors) else default

    def popitem(self) -> tuple[Hashable, list[Tensor]]:
        evicted = super().popitem()
        with suppress(OSError):  # a full disk only costs time
            self._write(*evicted)
        return evicted

    def _write(self, key: Hashable, tensors: list[Tensor]) -> None:
        size = sum(tensor.nbytes for tensor in tensors)
        # Asked each time, since other workers may be writing too.
        if self._end + size > min(self._disk, shutil.disk_usage(tempfile.gettempdir()).free // 4):
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._end)
        if sum(self._file.write(_bytes(tensor)) for tensor in tensors) == size:
            self._written[key] = self._end, [(tensor.shape, tensor.dtype) for tensor in tensors]
            self._end += size
            if self._end % TRIM_BYTES < size:
                _release_freed_memory()
