"""Check activations and their groups in memory. `estimate` needs this, so it imports no reader of files."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cognates.core.dictionaries.dictionary import Dictionary
from cognates.core.errors import InputError
from cognates.core.seeds import generator

BLOCK_VALUES = 1 << 22
FEWEST_GROUPS = 4  # one for each quarter
IN_MEMORY = "the array"  # the name of activations that are in no file
Block = tuple[str, int, Tensor]  # its file's name, the number of its first item there, and its items


def as_tensor(activations: Any) -> Tensor:
    """View a tensor or an array as a tensor. It is only ever read."""
    try:
        with warnings.catch_warnings(action="ignore"):  # that a mapped array is read-only
            array = activations if isinstance(activations, Tensor) else np.ascontiguousarray(activations)
            return torch.as_tensor(array).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The activations are a {type(activations).__name__} that is no array of numbers. Give one tensor or "
            "NumPy array, and pad items of unequal length with zeros."
        ) from error


def block_rows(array: Tensor | np.ndarray) -> int:
    return max(1, BLOCK_VALUES // max(1, int(np.prod(array.shape[1:]))))


def blocks_in(activations: Tensor) -> Iterator[Block]:
    array = torch.atleast_1d(activations)
    size = block_rows(array)
    return ((IN_MEMORY, start, array[start : start + size]) for start in range(0, len(array), size))


def check_dimensions(name: str, found: int, dimensions: Mapping[str, int]) -> None:
    for reader, dimension in dimensions.items():
        if found != dimension:
            raise InputError(
                f"{reader} reads vectors of {dimension} numbers, but those in {name} have {found}. Give the "
                "activations that it was trained on, with their dimension as the last axis."
            )


def _check_axes(name: str, block: Tensor) -> None:
    if block.ndim not in (2, 3) or not block.is_floating_point():
        raise InputError(
            f"There are {block.ndim} axes of {str(block.dtype).removeprefix('torch.')} in {name}. Give floats as "
            "[rows, dimension] or [items, positions, dimension]. For a convolution's maps, that is "
            "x.flatten(2).transpose(1, 2)."
        )


def present_rows(blocks: Iterable[Block], dimensions: Mapping[str, int]) -> np.ndarray:
    """Check every block against each named dimension, and tell which of [items, positions] are not padding."""
    parts, shapes = [], set[tuple[int, int]]()
    for name, start, block in blocks:
        _check_axes(name, block)
        check_dimensions(name, block.shape[-1], dimensions)
        if len(shapes := shapes | {(block.ndim, block.shape[-1])}) > 1:
            raise InputError(f"{name} has other axes or another dimension than the shards before it. Save them alike.")
        norms = block.float().norm(dim=-1).reshape(len(block), -1).cpu().numpy()
        if not (finite := np.isfinite(norms).all(axis=1)).all():
            raise InputError(
                f"Item {start + finite.argmin():,} of {name}, counting from 0, has NaN, infinite or huge values. "
                "Compute the activations again, in float32 if they overflowed, or leave such items out."
            )
        parts.append(norms > 0)
    if not any(part.any() for part in parts):
        raise InputError("The activations are empty or all zeros. Check how they were saved.")
    length = max(part.shape[1] for part in parts)
    return np.concatenate([np.pad(part, ((0, 0), (0, length - part.shape[1]))) for part in parts])


def dimensions_of(saes: Mapping[str, Dictionary]) -> dict[str, int]:
    """Return what each SAE reads, and refuse a transcoder."""
    for name, sae in saes.items():
        if sae.is_transcoder:
            raise InputError(
                f"{name} is a transcoder, which predicts another tensor than it reads. Compare it in its model instead."
            )
    return {name: sae.input_dimension for name, sae in saes.items()}


def numbered_groups(groups: Any, count: int, origin: str) -> np.ndarray:
    """Number the groups of `count` items in a seeded random order. Without groups, each item is its own."""
    given = [None] * count if groups is None else groups.tolist() if hasattr(groups, "tolist") else list(groups)
    if len(given) != count:
        raise InputError(
            f"{origin} has {len(given):,} items, but the activations have {count:,}. Give one for each row or, for "
            "items by positions, one for each item, in the same order."
        )
    try:
        named = pd.factorize(pd.Series(given, dtype=object))[0]
    except TypeError as error:
        raise InputError(f"{origin} has several groups for one item. Give each one name or number.") from error
    numbers, distinct = pd.factorize(np.where(named < 0, -1 - np.arange(count), named))
    if len(distinct) < FEWEST_GROUPS:
        raise InputError(
            f"The activations have {len(distinct)} independent {'items' if groups is None else 'groups'}, and an "
            f"interval needs at least {FEWEST_GROUPS}. Give more, or divide them into smaller groups."
        )
    return generator("groups").permutation(len(distinct))[numbers]
