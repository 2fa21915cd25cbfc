"""Have a loaded model's linear layers multiply by the quickest library."""

from types import MethodType

from torch import Tensor, nn

from cognates.precompute.inputs.models.half_precision import linear, stored


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, stored(layer.weight), layer.bias)


def _transposed(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, stored(layer.weight).T, layer.bias)


def multiply_quickly(network: nn.Module) -> nn.Module:
    """Change only layers of the plain classes whose `forward` nothing has replaced, as a spread over GPUs does."""
    from transformers.pytorch_utils import Conv1D

    for layer in network.modules():
        if (forward := {nn.Linear: _linear, Conv1D: _transposed}.get(type(layer))) and "forward" not in vars(layer):
            layer.forward = MethodType(forward, layer)
    return network
