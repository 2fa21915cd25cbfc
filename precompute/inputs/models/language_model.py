"""A loaded language model, which can be read at a hook or edited there."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cognates.core.errors import InputError
from cognates.core.swaps.site import Site
from cognates.precompute.inputs.models import taps
from cognates.precompute.inputs.models.anatomy import Anatomy
from cognates.precompute.inputs.models.fast_site import FastSite, Twin, agrees
from cognates.precompute.inputs.models.hooks import KINDS, Hook
from cognates.precompute.inputs.models.loading import load_network, load_tokenizer
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.plain_site import PlainSite
from cognates.precompute.inputs.models.readouts import FinalStates, LogitStates, Unembedding
from cognates.precompute.inputs.models.remembered import remembered
from cognates.precompute.inputs.models.token_text import DecodedText, Ids, TokenDecoder

log = logging.getLogger("cognates")


def first_token(tokenizer: Any) -> int:
    """Return the token that transformer-lens prepends: BOS, or EOS for a tokenizer without one."""
    return tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id


def tokenizer_adds_bos(source: ModelSource) -> bool:
    """Return whether a model's tokenizer starts a text with BOS unasked."""

    def adds_bos() -> bool:
        tokenizer = load_tokenizer(source)
        return tokenizer.encode("a")[0] == first_token(tokenizer)

    return remembered(adds_bos, source.tokenizer_folder or source.folder, "adds BOS")


def special_tokens(tokenizer: Any) -> list[int]:
    added = [number for number, token in tokenizer.added_tokens_decoder.items() if token.special]
    return [*tokenizer.all_special_ids, *added]


class LanguageModel:
    """A loaded model with its tokenizer. It holds hook state, so one thread at a time may use it."""

    def __init__(self, source: ModelSource, device: str) -> None:
        self.source, self.device = source, device
        self.tokenizer = load_tokenizer(source)
        self.network = load_network(source, device)  # transformers' own model, which nothing here alters
        self.anatomy, self.unembedding = Anatomy(source.name, self.network), Unembedding(self.network)
        self.twin = Twin(self.anatomy, device) if self.anatomy.has_fast_path else None
        self._summed: set[int] = set()
        self._agreement: dict[tuple[Hook, int], bool] = {}

    @cached_property
    def _decoder(self) -> TokenDecoder:
        return TokenDecoder(self.tokenizer, len(self.unembedding))

    def decode_text(self, tokens: Ids) -> DecodedText:
        """Show running text, [length] or [sequences, length], with the bytes of each character joined."""
        return self._decoder.text(tokens)

    def decode_continuation(self, tokens: Sequence[int]) -> str:
        """Return what the model wrote after a prompt, with its leading space and without special tokens."""
        special = set(special_tokens(self.tokenizer))
        return "".join(self.decode_text([token for token in tokens if token not in special]).pieces)

    def decode_tokens(self, tokens: Ids, after: Ids = ()) -> np.ndarray:
        """Spell tokens that are no text, such as the likeliest to come `after` one, in an array of the same shape."""
        return self._decoder.entries(tokens, after)

    def _sample(self, length: int) -> np.ndarray:
        ids = self.tokenizer.encode(_CHECK_TEXT * (1 + length // 16), add_special_tokens=False)
        return np.array([ids[:length]])

    def _resolve(self, hook: Hook) -> Hook:
        self.source.check_layer(hook)
        hook = self.anatomy.resolve(hook)
        if not hook.between_blocks and hook.layer not in self._summed:
            self._check_sums(hook)
            self._summed.add(hook.layer)
        return hook

    def _check_sums(self, hook: Hook) -> None:
        """Refuse a block whose parts, which were found by their names, do not add up to its output."""
        found = self.anatomy.taps(hook.layer)
        kinds = [kind for kind in KINDS if kind in found]
        parts = dict(zip(kinds, self._read(self._sample(8), [found[kind] for kind in kinds]), strict=True))
        middle = parts["resid_pre"] + parts.get("attn_out", 0)
        error = (middle + parts.get("mlp_out", 0) - parts["resid_post"]).norm()
        error += (middle - parts.get("resid_mid", middle)).norm()
        if self.anatomy.additive and error > 1e-4 * (middle.norm() + parts["resid_post"].norm()):
            raise InputError(
                f"Cognates cannot find {hook.name} in {self.source.name}: its blocks do more than add attention and "
                "an MLP to the stream. Use hook_resid_pre or hook_resid_post."
            )

    @torch.no_grad()
    def _read(self, tokens: np.ndarray, wanted: Sequence[taps.Tap]) -> list[Tensor]:
        seen: dict[taps.Tap, Tensor] = {}

        def receive(tap: taps.Tap, value: Tensor) -> None:
            seen[tap] = value.reshape(*tokens.shape, -1).to(self.device)
            if len(seen) == len(set(wanted)):
                raise _AllRead

        with ExitStack() as stack, suppress(_AllRead):
            for tap in wanted:
                stack.enter_context(taps.reading(self.anatomy.body, tap, partial(receive, tap)))
            self.anatomy.body(input_ids=torch.tensor(tokens, dtype=torch.int64, device=self.device), use_cache=False)
        return [seen[tap] for tap in wanted]

    def streams(self, tokens: np.ndarray, hooks: Sequence[Hook]) -> list[Tensor]:
        """Return the activations at several hooks from one pass, which stops at the last of them."""
        return self._read(tokens, [self.anatomy.read_at(self._resolve(hook)) for hook in hooks])

    def stream(self, tokens: np.ndarray, hook: Hook) -> Tensor:
        """Return the activations [sequences, length, d] at a hook, for tokens [sequences, length]."""
        return self.streams(tokens, [hook])[0]

    def adding(self, hook: Hook, deltas: Tensor) -> AbstractContextManager[Any]:
        """Within this context, `network` adds `deltas`, [d] or [batch, length, d], at a hook in every pass."""
        return taps.adding(self.anatomy.body, self.anatomy.edit_at(self._resolve(hook)), deltas)

    def last_logits(self, tokens: np.ndarray) -> Tensor:
        """Return the logits [sequences, vocabulary] at the last of tokens [sequences, length] alone."""
        ids = torch.tensor(tokens, dtype=torch.int64, device=self.device)
        head = self.network.get_output_embeddings()
        # Without the copy, torch multiplies each sequence apart, and reads the unembedding once for each.
        with head.register_forward_pre_hook(lambda _, given: (given[0][:, -1:].contiguous(),)):
            return self.network(input_ids=ids, use_cache=False).logits[:, -1].to(self.device)

    def gradients(
        self, tokens: np.ndarray, metric: Callable[[Tensor], Tensor], hook: Hook, read: Sequence[Hook]
    ) -> tuple[Tensor, list[Tensor]]:
        """Differentiate a metric of `last_logits` by the tensor at `hook`, and read other hooks in the same pass."""
        wanted = [self.anatomy.read_at(self._resolve(one)) for one in read]
        zeros = torch.zeros(*tokens.shape, self.source.dimension_at(hook), device=self.device, requires_grad=True)
        seen: dict[taps.Tap, Tensor] = {}
        with ExitStack() as stack, torch.enable_grad():
            stack.enter_context(self.adding(hook, zeros))
            for tap in set(wanted):
                stack.enter_context(taps.reading(self.anatomy.body, tap, partial(seen.__setitem__, tap)))
            (gradients,) = torch.autograd.grad(metric(self.last_logits(tokens)).sum(), zeros)
        return gradients, [seen[tap].detach().reshape(*tokens.shape, -1).to(self.device) for tap in wanted]

    @torch.no_grad()
    def direct_logits(self, directions: Tensor, hook: Hook | None = None) -> Tensor:
        """Return the logits [n, tokens] of directions [n, d], by their direct path to the unembedding alone.

        Args:
            directions: Vectors in the tensor at `hook`.
            hook: Where they are written. The default is the residual stream.
        """
        x = directions.to(self.device)
        for path in self.anatomy.path_to_logits(self._resolve(hook or Hook(0, "resid_pre"))):
            module = self.anatomy.body.get_submodule(path)
            x = taps.direct_effect(module, x.to(next(module.parameters(), x).device))
        return self.unembedding.linear(x.to(self.device))[:, : len(self.tokenizer)]

    def plain_site(self, hook: Hook) -> PlainSite:
        return PlainSite(self.network, self.anatomy, self._resolve(hook), self.device)

    def site(self, hook: Hook, length: int, few: bool = False) -> Site:
        """Return the fast path if it is seen to agree with plain hooks at this length, or else plain hooks.

        With `few`, so few edits are to come that a large model's logits cost less than the factor that avoids them.
        """
        hook = self._resolve(hook)
        plain = self.plain_site(hook)
        if self.twin is None:
            return plain
        by_logits = self.unembedding.cap or (few and self.unembedding.factor_is_slow)
        fast = FastSite(self.twin, hook, (LogitStates if by_logits else FinalStates)(self.unembedding))
        # Checked at the next power of two, since a sliding window only shows on long sequences.
        checked = min(max(16, 1 << (length - 1).bit_length()), self.source.longest)
        if (hook, checked) not in self._agreement:
            tokens = self._sample(checked)
            self._agreement[hook, checked] = agrees(fast, plain, tokens, self.stream(tokens, hook)[0])
            if not self._agreement[hook, checked]:
                log.warning(
                    f"The fast path does not agree with {self.source.name} at {hook.name}, so this takes plain hooks "
                    f"and about {length} times as long as was estimated."
                )
        return fast if self._agreement[hook, checked] else plain


def warn_of_plain_hooks(source: ModelSource) -> None:
    """Warn if a model is known, from its code alone, to have no fast path."""
    if not source.has_fast_path:
        log.warning(
            f"{source.name} is a '{source.kind}' model, for which Cognates has no fast path. It takes plain hooks, "
            "which run a whole sequence for each swap and are about a hundred times slower. Estimates allow for that."
        )


class _AllRead(Exception):
    """Ends a forward pass that has given all that was wanted of it."""


_CHECK_TEXT = "Seven ships left the harbour at dawn, and by noon only three of them could still be seen. "
_loaded: dict[tuple[ModelSource, str], LanguageModel] = {}


def is_loaded(source: ModelSource, device: str) -> bool:
    return (source, device) in _loaded


def load_model(source: ModelSource, device: str) -> LanguageModel:
    """Load a model. A process keeps the one that it used last, and no other."""
    if (source, device) not in _loaded:
        _loaded.clear()
        gc.collect()  # a model's modules refer to one another, and its memory is needed now
        _loaded[source, device] = LanguageModel(source, device)
    return _loaded[source, device]
