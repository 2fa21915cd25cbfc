"""One form for every architecture of sparse autoencoder and transcoder.

    pre = (x - input_bias) @ encoder.T + encoder_bias
    a   = selected(pre) * relu(gain * pre + offset)
    y   = a @ directions + decoder_bias + x @ skip.T

An SAE's `y` reconstructs `x`. A transcoder's predicts another tensor, and only a transcoder may have a skip.
A latent is selected when `pre` is over its threshold and, with a `k`, among the token's k largest.
Decoder norms live in `gain`, after the selection, so they cannot change which latents win.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from cognates.core.devices import linear
from cognates.core.errors import InputError

Normalisation = Literal["none", "layer_norm", "constant_norm_rescale"]
BARE = "directions"  # the architecture of a decoder that came without its encoder
UNKNOWN_HOOK = ""  # the `hook_out` of a transcoder whose files do not say what it writes


@dataclass(frozen=True, eq=False, repr=False)
class Dictionary:
    """`a[i] * directions[i]` is exactly what the checkpoint's own decoder adds to the stream."""

    always_keyed = (
        "directions", "encoder", "encoder_bias", "input_bias", "decoder_bias", "threshold", "gain", "offset",
        "k", "normalisation", "architecture", "model", "revision", "hook", "prepend_bos", "centred", "context", "seed",
    )  # fmt: skip

    directions: Tensor  # [m, d_out] unit rows; zero where the checkpoint's decoder row is zero
    encoder: Tensor  # [m, d_in]
    encoder_bias: Tensor  # [m]
    input_bias: Tensor  # [d_in]
    decoder_bias: Tensor  # [d_out]
    threshold: Tensor  # [m]
    gain: Tensor  # [m]
    offset: Tensor  # [m], non-zero only for Gated
    k: int | None = None
    normalisation: Normalisation = "none"  # applied to each token by the checkpoint itself
    architecture: str = "relu"
    model: str | None = None
    revision: str | None = None
    hook: str | None = None
    prepend_bos: bool = True
    centred: bool = False  # trained on the stream minus its mean over the model dimension
    context: int | None = None
    seed: int | None = None
    hook_out: str | None = None  # the tensor that a transcoder writes; None for an SAE
    skip: Tensor | None = None  # [d_out, d_in]
    # Training put BOS first only if the model's tokenizer does, so `prepend_bos` is a guess until the model is found.
    bos_by_tokenizer: bool = field(default=False, compare=False)
    stated: frozenset[str] = field(default=frozenset(), compare=False)  # the corrections that its user made, by key

    @staticmethod
    def of(
        decoder: Tensor,
        encoder: Tensor,
        encoder_bias: Tensor,
        decoder_bias: Tensor,
        subtracts_bias: bool = True,
        threshold: Tensor | None = None,
        **settings: Any,
    ) -> Dictionary:
        """Build a dictionary from trained weights. Both matrices are [m, d], and `threshold` is [m] or a scalar.

        `subtracts_bias` says whether the decoder's bias is taken from the input, which a transcoder never does.
        """
        is_sae = settings.get("hook_out") is None
        norms, zeros = decoder.norm(dim=1), torch.zeros_like(encoder_bias)
        return Dictionary(
            directions=torch.div(decoder, norms.clamp(min=1e-30)[:, None], out=decoder.new_empty(decoder.shape)),
            encoder=encoder,
            encoder_bias=encoder_bias,
            input_bias=decoder_bias * subtracts_bias if is_sae else encoder.new_zeros(encoder.shape[1]),
            decoder_bias=decoder_bias,
            threshold=zeros if threshold is None else zeros + threshold,
            gain=norms,
            offset=zeros,
            **settings,
        )

    def gated(self, log_scale: Tensor, bias: Tensor) -> Dictionary:
        """Make a Gated SAE (Rajamanoharan et al., 2024) from its `r_mag` and `b_mag`, which are both [m]."""
        scale = log_scale.exp()
        return replace(self, gain=self.gain * scale, offset=self.gain * (bias - scale * self.encoder_bias))

    def scaled(self, scale: float) -> Dictionary:
        """Fold in `scale`, the factor by which training multiplied the activations."""
        names = ("encoder_bias", "input_bias", "decoder_bias", "threshold", "offset")
        return replace(self, **{name: getattr(self, name) / scale for name in names})

    def whitened(self, mean: Tensor, matrix: Tensor, inverse: Tensor) -> Dictionary:
        """Fold in the whitening of an SAE trained on `(x - mean) @ matrix`. `inverse` is that of `matrix`."""
        decoder = self.directions @ inverse
        norms = decoder.norm(dim=1)
        return replace(
            self,
            directions=decoder.div_(norms.clamp(min=1e-30)[:, None]),
            encoder=self.encoder @ matrix.T,
            input_bias=self.input_bias @ inverse + mean,
            decoder_bias=self.decoder_bias @ inverse + mean,
            gain=self.gain * norms,
            offset=self.offset * norms,
        )

    def selecting_by_decoder_norm(self) -> Dictionary:
        """Move the decoder's norms before the selection, for an SAE that was trained to select so."""
        norms = self.gain
        encoder, bias = self.encoder * norms[:, None], self.encoder_bias * norms
        return replace(self, encoder=encoder, encoder_bias=bias, gain=(norms > 0).float())

    def subset(self, features: Tensor) -> Dictionary:
        """Keep only the numbered `features`. Under TopK they then compete with fewer latents."""
        names = ("directions", "encoder", "encoder_bias", "threshold", "gain", "offset")
        return replace(self, **{name: getattr(self, name)[features] for name in names})

    def __repr__(self) -> str:
        hooks = f"hook={self.hook}, hook_out={self.hook_out}" if self.is_transcoder else f"hook={self.hook}"
        return f"Dictionary({self.architecture}, width={self.width}, model={self.model}, {hooks})"

    @property
    def width(self) -> int:
        return self.directions.shape[0]

    @property
    def dimension(self) -> int:
        return self.directions.shape[1]

    @property
    def input_dimension(self) -> int:
        return self.encoder.shape[1]

    @property
    def is_transcoder(self) -> bool:
        return self.hook_out is not None

    def to(self, device: str | torch.device) -> Dictionary:
        moved: dict[str, Any] = {name: v.to(device) for name, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **moved)

    def preactivations(self, x: Tensor) -> Tensor:
        """Map inputs `x` [..., d] to pre-activations [..., m], before any latent is selected."""
        if self.architecture == BARE:
            raise InputError("Bare directions have no encoder. Load the whole checkpoint to encode with it.")
        if self.normalisation != "none":
            shift, scale = self._shift_and_scale(x)
            x = (x - shift) / (scale + (1e-5 if self.normalisation == "layer_norm" else 0))
        return linear(x - self.input_bias, self.encoder, self.encoder_bias)

    def encode(self, x: Tensor) -> Tensor:
        """Map inputs `x` [..., d], as the checkpoint's own library would take them, to activations [..., m]."""
        x = self._as_tensor(x)
        pre, (_, scale) = self.preactivations(x), self._output_shift_and_scale(x)
        selected = pre > self.threshold
        if self.k is not None:
            winners = pre.topk(self.k, sorted=False).indices
            selected &= torch.zeros_like(selected).scatter_(-1, winners, True)
        return torch.addcmul(self.offset, pre, self.gain).relu_().mul_(selected).mul_(scale)

    def decode(self, z: Tensor, x: Tensor | None = None) -> Tensor:
        """Map activations `z` [..., m] to [..., d]. A skip, or a norm on each token, needs the input `x` too."""
        if x is None and self.skip is not None:
            raise InputError("This transcoder has a skip connection from its input. Call decode(z, x).")
        if x is None and self.normalisation != "none" and not self.is_transcoder:
            raise InputError(f"This SAE applies {self.normalisation} to each token. Call decode(z, x).")
        shift, scale = (0.0, 1.0) if x is None else self._output_shift_and_scale(self._as_tensor(x))
        y = linear(self._as_tensor(z), self.directions.T) + self.decoder_bias * scale + shift
        return y if x is None or self.skip is None else y + self._as_tensor(x) @ self.skip.T

    def view(self, stream: Tensor) -> Tensor:
        """Return the model's raw `stream` [..., d] as this dictionary saw it in training."""
        return stream - stream.mean(-1, keepdim=True) if self.centred else stream

    def error(self, stream: Tensor, target: Tensor | None = None) -> Tensor:
        """Return what to add to the tensor that this dictionary writes, to replace it by the dictionary's output.

        Args:
            stream: The model's raw tensor at `hook`, [..., d_in].
            target: The model's raw tensor at `hook_out`, [..., d_out]. Only a transcoder needs it.
        """
        if target is None and self.is_transcoder:
            raise InputError("A transcoder predicts another tensor than it reads. Call error(stream, target).")
        x = self.view(stream)
        return self.decode(self.encode(x), x) - (x if target is None else self.view(target))

    def _as_tensor(self, values: Tensor) -> Tensor:
        return torch.as_tensor(values, dtype=self.encoder.dtype, device=self.encoder.device)

    def _output_shift_and_scale(self, x: Tensor) -> tuple[Tensor | float, Tensor | float]:
        # As in sae-lens, a transcoder's output is not given back the size of its input.
        return (0.0, 1.0) if self.is_transcoder else self._shift_and_scale(x)

    def _shift_and_scale(self, x: Tensor) -> tuple[Tensor | float, Tensor | float]:
        if self.normalisation == "layer_norm":
            return x.mean(-1, keepdim=True), x.std(-1, keepdim=True)
        if self.normalisation == "constant_norm_rescale":
            scale = x.norm(dim=-1, keepdim=True) / self.input_dimension**0.5
            return 0.0, scale.masked_fill(scale == 0, 1.0)
        return 0.0, 1.0
