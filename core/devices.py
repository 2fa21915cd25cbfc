"""What differs from one device to another."""

from functools import cache

import torch
from torch import Tensor, nn

FEWEST_ROWS, FEWEST_WEIGHTS = 32, 1 << 16  # a smaller product does not repay oneDNN's set-up


def is_cuda(device: str | torch.device) -> bool:
    return torch.device(device).type == "cuda"


@cache
def batch_multiplier(device: str | torch.device) -> int:
    """Return how many times a CPU's batch suits the device: one for each 4 GB of a GPU, up to 16."""
    if torch.device(device).type != "cuda":
        return 1
    return max(1, min(16, torch.cuda.get_device_properties(device).total_memory >> 32))


@cache
def fast_dtype(device: str | torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware multiplies it natively. Elsewhere float32 is far faster."""
    if torch.device(device).type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        has = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)
        native = torch.device(device).type == "cpu" and torch.backends.mkldnn.is_available() and has()
    return torch.bfloat16 if native else torch.float32


def to_float64(tensor: torch.Tensor) -> torch.Tensor:
    """Convert to float64, on the CPU if the tensor is on an Apple GPU, which lacks it."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


@cache
def prefers_onednn() -> bool:
    """Whether the CPU has AVX-512. On AMD's, torch's default, MKL, uses half its width, and oneDNN uses all."""
    is_there = torch.__version__ >= "2.4" and torch.backends.mkldnn.is_available()
    return is_there and torch.backends.cpu.get_cpu_capability() == "AVX512"


def padded_count(rows: int, device: str | torch.device) -> int:
    """Round a batch up to one of eight sizes in each octave, since oneDNN compiles and keeps kernels for each shape."""
    if rows < FEWEST_ROWS or torch.device(device).type != "cpu" or not prefers_onednn():
        return rows
    return rows + -rows % max(FEWEST_ROWS, 1 << rows.bit_length() - 4)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    if x.device.type != "cpu" or not x.dtype == weight.dtype == torch.float32:
        return False
    needs_gradient = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    is_large = weight.numel() >= FEWEST_WEIGHTS and x.numel() >= FEWEST_ROWS * x.shape[-1]
    return is_large and not needs_gradient and prefers_onednn() and not torch.is_autocast_enabled("cpu")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x @ weight.T + bias, at the precision of x, by the quickest library for the device."""
    if not _suits_onednn(x, weight):
        return nn.functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    count = len(rows)
    if padding := padded_count(count, "cpu") - count:
        rows = torch.cat([rows, rows.new_zeros(padding, rows.shape[1])])
    product = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product[:count].view(*x.shape[:-1], len(weight))
