"""From a model's final states to its logits, and the two kinds of state that a site can measure effects on.

Where logits are U h, their dot products are those of h C, with C the Cholesky factor of U^T U, and no logit need be
computed. Soft-capped logits are not linear in h, so there the states are the logits themselves.
"""

from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cognates.core.devices import linear, to_float64
from cognates.precompute.inputs.models import half_precision

ROWS = 4096  # of the unembedding, at one time


class Unembedding:
    def __init__(self, network: Any) -> None:
        head, config = network.get_output_embeddings(), network.config.get_text_config()
        self.weight, self.bias = half_precision.stored(head.weight).data, head.bias  # [vocabulary, d]
        self.dtype = head.weight.dtype
        # Cohere multiplies its logits, Granite divides them, and Gemma 2 caps them.
        self.scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
        self.cap = getattr(config, "final_logit_softcapping", None)
        self._factors: dict[bool, Tensor] = {}

    def __len__(self) -> int:
        return len(self.weight)

    def linear(self, states: Tensor, ids: np.ndarray | None = None) -> Tensor:
        """Return the linear part of some logits, or of all: without the bias and the cap."""
        weight = self.weight if ids is None else self.weight[ids]
        return half_precision.linear(self.scale * states.to(weight.device), weight).to(states.device)

    def logits(self, states: Tensor) -> Tensor:
        logits = self.linear(states / self.cap if self.cap else states)
        if self.bias is not None:
            logits += self.bias.to(logits) * (self.scale / (self.cap or 1))
        return logits.tanh_().mul_(self.cap) if self.cap else logits

    @cached_property
    def mean(self) -> Tensor:
        """The vector [d] whose dot product with a state is the mean of its linear logits."""
        sums = (block.to(self.dtype).sum(0) for block in self.weight.split(ROWS))
        return reduce(torch.add, sums) * (self.scale / len(self))

    @property
    def factor_is_slow(self) -> bool:
        """Whether making the factor takes a CPU more than a few seconds."""
        return self.weight.numel() * self.weight.shape[1] > 1e11

    def factor(self, centred: bool) -> Tensor:
        if centred not in self._factors:
            mean = to_float64(self.mean) * (centred / self.scale)
            blocks = (to_float64(block) - mean for block in self.weight.split(ROWS))
            gram = reduce(torch.add, (block.T @ block for block in blocks))
            gram.diagonal().add_(1e-12 * gram.trace() / len(gram))  # U may lack full rank
            self._factors[centred] = (self.scale * torch.linalg.cholesky(gram)).to(self.mean)
        return self._factors[centred]


class LogitStates:
    """Measures effects for a site whose states are logits."""

    def __init__(self, unembedding: Unembedding) -> None:
        self.unembedding, self.state_size = unembedding, len(unembedding)

    def states(self, final: Tensor) -> Tensor:
        return self.unembedding.logits(final)

    def logits(self, states: Tensor) -> Tensor:
        return states

    def effect(self, change: Tensor, centred: bool) -> Tensor:
        return change - change.mean(-1, keepdim=True) if centred else change

    def effect_on(self, change: Tensor, ids: np.ndarray | None, centred: bool) -> Tensor:
        chosen = change if ids is None else change[..., ids]
        return chosen - change.mean(-1, keepdim=True) if centred else chosen


class FinalStates:
    """Measures effects for a site whose states are the vectors that enter the unembedding."""

    def __init__(self, unembedding: Unembedding) -> None:
        self.unembedding, self.state_size = unembedding, unembedding.weight.shape[1]

    def states(self, final: Tensor) -> Tensor:
        return final

    def logits(self, states: Tensor) -> Tensor:
        return self.unembedding.logits(states)

    def effect(self, change: Tensor, centred: bool) -> Tensor:
        return linear(change, self.unembedding.factor(centred).to(change.device).T)

    def effect_on(self, change: Tensor, ids: np.ndarray | None, centred: bool) -> Tensor:
        effect = self.unembedding.linear(change, ids)
        return effect.sub_((change @ self.unembedding.mean.to(change.device))[..., None]) if centred else effect
