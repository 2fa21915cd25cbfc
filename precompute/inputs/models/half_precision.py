"""Weights that are stored in 16 bits and multiplied in float32.

An effect is a small difference of large states, which arithmetic in bfloat16 rounds away. So only storage is narrow:
each matrix is widened a piece at a time as it is used, and every activation is float32.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from cognates.core import devices

PIECE = 1 << 22  # weights widened at one time


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x @ weight.T + bias in the precision of x, without ever holding the whole weight that wide."""
    if weight.dtype == x.dtype:
        return devices.linear(x, weight, bias)
    if x.requires_grad and torch.is_grad_enabled():
        return _LinearWithGradient.apply(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    out = rows.new_empty(len(rows), len(weight))
    step = max(1, PIECE * devices.batch_multiplier(x.device) // weight.shape[1])
    wide = rows.new_empty(min(step, len(weight)), weight.shape[1])
    for piece, columns in zip(weight.split(step), out.split(step, dim=1), strict=True):
        columns.copy_(devices.linear(rows, wide[: len(piece)].copy_(piece)))
    return (out if bias is None else out.add_(bias)).view(*x.shape[:-1], len(weight))


class _LinearWithGradient(torch.autograd.Function):
    """Autograd would keep every widened piece for the backward pass. This widens them again instead."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return linear(x, weight, bias).clone()  # a model may change it in place, which autograd forbids for a view

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient, context.weight.T), None, None


def stored(weight: Tensor) -> Tensor:
    """Return a weight in its stored dtype."""
    return weight.narrow_values if isinstance(weight, Widened) else weight


class Widened(Tensor):
    """A float32 tensor to the model's code, whose values are held in a narrower type."""

    narrow_values: Tensor

    @staticmethod
    def __new__(cls, values: Tensor) -> "Widened":
        wide = Tensor._make_wrapper_subclass(cls, values.shape, dtype=torch.float32, device=values.device)
        wide.narrow_values = values
        return wide

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Widen only what is used, for the operations that large weights meet."""
        if func is nn.functional.linear:
            return linear(*tree_map_only(Widened, stored, args), **kwargs or {})
        if func in (nn.functional.embedding, Tensor.__getitem__):
            return func(*tree_map_only(Widened, stored, args), **kwargs or {}).float()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(Widened, lambda weight: stored(weight).float(), (args, kwargs or {}))
        return func(*args, **kwargs)


def compute_in_float32(network: nn.Module) -> None:
    """Make a model that was loaded in 16 bits compute in float32. Its matrices stay as they are stored."""
    widened: dict[Tensor, Tensor] = {}  # tied weights stay one tensor
    for module in network.modules():
        for tensors in (module._parameters, module._buffers):
            for name, tensor in tensors.items():
                if tensor is not None and tensor.dtype in (torch.bfloat16, torch.float16):
                    wide = Widened(tensor.data) if tensor.ndim > 1 else tensor.data.float()
                    tensors[name] = widened.setdefault(tensor, wide)  # type: ignore[assignment]
        if scale := getattr(module, "scalar_embed_scale", None):  # Gemma's is no weight, but was rounded with them
            module.get_buffer("embed_scale").fill_(scale)
