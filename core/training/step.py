"""One TopK or BatchTopK step, with the encoder's forward pass as its only dense product.

    z    = relu(select((x - bias) @ encoder.T + encoder_bias))
    x'   = z @ decoder + bias
    loss = mean |x' - x|^2 + aux_weight * mean |aux @ decoder - stop_gradient(x - x')|^2

`aux` holds each token's strongest dead latents. The gradients are written out because autograd
makes two more dense products for each weight matrix; `make bench` measures the difference.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Weights(NamedTuple):
    encoder: Tensor  # [m, d]
    encoder_bias: Tensor  # [m]
    decoder: Tensor  # [m, d], unit rows
    bias: Tensor  # [d], taken from the input and added to the output


class Codes(NamedTuple):
    """The selected latents of a batch, ordered by row. All three are [selected]."""

    rows: Tensor
    latents: Tensor
    values: Tensor


Selection = Callable[[Tensor, int], Codes]


def top_per_row(pre: Tensor, k: int) -> Codes:
    """The positive ones among each row's k largest."""
    batch, width = pre.shape
    group = 8
    if width % group or width < 4 * group * k:
        values, latents = pre.topk(k, sorted=False)
    else:
        # The k largest lie in the k groups with the largest maxima, and amax is far cheaper than topk.
        stride = width // group
        best = pre.view(batch, group, stride).amax(1).topk(k, sorted=False).indices
        pool = (best[:, None, :] + stride * torch.arange(group, device=pre.device)[:, None]).flatten(1)
        values, picks = pre.gather(1, pool).topk(k, sorted=False)
        latents = pool.gather(1, picks)
    rows, columns = (values > 0).nonzero(as_tuple=True)
    return Codes(rows, latents[rows, columns], values[rows, columns])


def top_by_magnitude(pre: Tensor, k: int) -> Codes:
    """Each row's k largest of either sign. Exact-recovery theory assumes such codes."""
    rows, latents, _ = top_per_row(pre.abs(), k)
    return Codes(rows, latents, pre[rows, latents])


def top_per_batch(pre: Tensor, k: int) -> Codes:
    """The positive ones among the whole batch's `k * batch` largest."""
    batch, width = pre.shape
    flat, wanted = pre.flatten(), k * batch
    # A few rows give a floor that spares ranking everything. If it proves too high, use none.
    few = pre[:32].flatten()
    floor = few.topk(min(len(few), 2 * k * min(batch, 32)), sorted=False).values.min().clamp(min=0)
    pool = (flat > floor).nonzero()[:, 0]
    if len(pool) < wanted:
        pool = (flat > 0).nonzero()[:, 0]
    if len(pool) > wanted:
        keep = torch.zeros_like(pool, dtype=torch.bool)
        keep[flat[pool].topk(wanted, sorted=False).indices] = True
        pool = pool[keep]
    return Codes(pool // width, pool % width, flat[pool])


def _starts(groups: Tensor, size: int) -> Tensor:
    counts = torch.bincount(groups, minlength=size)
    return counts.cumsum(0) - counts


def _weighted_sums(table: Tensor, picks: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(picks, table, starts, mode="sum", per_sample_weights=weights)


def gradients(
    weights: Weights, x: Tensor, k: int, select: Selection, dead: Tensor, aux_k: int, aux_weight: float
) -> tuple[Weights, Codes]:
    """The loss's gradient for a batch [batch, d]. `dead` lists the dead latents' numbers."""
    batch, width = len(x), len(weights.encoder)
    centred = x - weights.bias
    pre = torch.addmm(weights.encoder_bias, centred, weights.encoder.T)  # [batch, m]
    codes = select(pre, k)
    rows, latents, values = codes
    row_starts = _starts(rows, batch)
    error = _weighted_sums(weights.decoder, latents, row_starts, values) - centred
    d_output = error * (2 / batch)

    # d_output[row] . decoder[latent] for each selected latent, without gathering either side.
    d_values = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        d_output, weights.decoder, latents, row_starts, rows, 0
    )
    order = latents.argsort(stable=True)
    latent_rows, latent_starts = rows[order], _starts(latents, width)
    d_decoder = _weighted_sums(d_output, latent_rows, latent_starts, values[order])
    d_encoder = _weighted_sums(centred, latent_rows, latent_starts, d_values[order])
    d_encoder_bias = torch.zeros_like(weights.encoder_bias).index_add_(0, latents, d_values)

    if len(dead) and aux_weight:
        aux = pre[:, dead].relu_()  # [batch, dead]
        if len(dead) > aux_k:
            strongest = aux.topk(aux_k, sorted=False)
            aux = torch.zeros_like(aux).scatter_(1, strongest.indices, strongest.values)
        dead_decoder = weights.decoder[dead]
        d_aux_output = torch.addmm(error, aux, dead_decoder) * (2 * aux_weight / batch)
        d_aux = (d_aux_output @ dead_decoder.T) * (aux > 0)
        d_decoder.index_add_(0, dead, aux.T @ d_aux_output)
        d_encoder.index_add_(0, dead, d_aux.T @ centred)
        d_encoder_bias.index_add_(0, dead, d_aux.sum(0))

    d_bias = d_output.sum(0) - d_encoder_bias @ weights.encoder
    return Weights(d_encoder, d_encoder_bias, d_decoder, d_bias), codes
