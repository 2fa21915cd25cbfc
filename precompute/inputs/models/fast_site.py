"""Interventions one token at a time.

An edit at position p changes nothing before p, so its logits need only that token, run through the remaining blocks
against the clean keys and values. The blocks are transformers' own, with their attention function swapped for ours.
"""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn

from cognates.core.devices import batch_multiplier, padded_count
from cognates.core.segments import distinct_pairs
from cognates.core.swaps.site import Site
from cognates.precompute.inputs.models import delta_rule, taps
from cognates.precompute.inputs.models.anatomy import Anatomy
from cognates.precompute.inputs.models.attention import Layout, Pass, attend, current_pass
from cognates.precompute.inputs.models.hooks import Hook
from cognates.precompute.inputs.models.kept_runs import KeptRuns
from cognates.precompute.inputs.models.readouts import FinalStates, LogitStates

BATCH = 1024  # tokens
AGREEMENT = 1e-3  # of the effect's size, beyond rounding


class _Stream(nn.Module):
    """A module that returns a given residual stream, in place of a block before an edit."""

    def __init__(self, stream: Tensor) -> None:
        super().__init__()
        self.stream = stream

    def forward(self, *_: object, **__: object) -> Tensor:
        return self.stream


@dataclass(frozen=True)
class Clean:
    """The cached states of a clean run, for edits from one block on."""

    tokens: Tensor  # [sequences, length]
    stream: Tensor  # [sequences, length, d], entering that block
    final: Tensor  # [sequences, length, d]
    memory: dict[nn.Module, tuple[Tensor, ...]]


class Twin:
    """A copy of the model's modules that shares its weights, and uses the attention function `attend`."""

    def __init__(self, anatomy: Anatomy, device: str) -> None:
        from transformers import AttentionInterface
        from transformers.activations import NewGELUActivation

        AttentionInterface.register("cognates", attend)
        self.anatomy, self.device = anatomy, device
        shared = {id(tensor): tensor for tensor in chain(anatomy.body.parameters(), anatomy.body.buffers())}
        self.body = copy.deepcopy(anatomy.body, shared)
        self.body.config._attn_implementation = "cognates"
        for module in list(self.body.modules()):
            for name, child in module.named_children():
                if isinstance(child, NewGELUActivation):  # the same function, in one pass instead of seven
                    setattr(module, name, nn.GELU("tanh"))
        self._blocks = getattr(self.body, anatomy.blocks_name)
        paths = (anatomy.block(layer).attention for layer in range(len(self._blocks)))
        self._attention = [self.body.get_submodule(str(path)) for path in paths]
        for module in filter(delta_rule.applies_to, self._attention):
            module.forward = partial(delta_rule.forward, module)
        self._kept = KeptRuns(torch.device(device))

    @contextmanager
    def _using(self, attention: Pass, blocks: nn.ModuleList) -> Iterator[None]:
        earlier = current_pass.set(attention)
        setattr(self.body, self.anatomy.blocks_name, blocks)
        try:
            with torch.no_grad():
                yield
        finally:
            current_pass.reset(earlier)
            setattr(self.body, self.anatomy.blocks_name, self._blocks)

    def clean(self, tokens: np.ndarray, cut: int) -> Clean:
        """Run sequences clean, or find them among those that are kept, for edits from block `cut` on."""
        key = cut, tokens.shape[1], tokens.astype(np.int64).tobytes()
        ids = torch.tensor(tokens, dtype=torch.int64, device=self.device)
        if (tensors := self._kept.get(key)) is None:
            tensors = self._run(ids, cut)
            self._kept.put(key, tensors)
        later = iter(tensors[2:])
        counts = {module: delta_rule.KEPT if delta_rule.applies_to(module) else 2 for module in self._attention[cut:]}
        return Clean(ids, tensors[0], tensors[1], {module: tuple(islice(later, n)) for module, n in counts.items()})

    def _run(self, tokens: Tensor, cut: int) -> list[Tensor]:
        """Run whole sequences. Return the stream after `cut` blocks, the final states, and later keys and values."""
        attention = Pass(dict.fromkeys(self._attention[cut:], ()))
        streams: list[Tensor] = []
        entry = self.anatomy.read_at(Hook(cut, "resid_pre").canonical)
        with taps.reading(self.body, entry, streams.append), self._using(attention, self._blocks):
            final = self.body(input_ids=tokens, use_cache=False).last_hidden_state
        return [streams[0].to(self.device), final.to(self.device), *chain(*attention.memory.values())]

    def rest(self, tokens: Tensor, positions: Tensor, stream: Tensor, cut: int, attention: Pass) -> Tensor:
        """Return the final states of tokens [batch, length], given their stream after `cut` blocks."""
        # The list keeps its length, since a block's index chooses its rotary embedding.
        blocks = nn.ModuleList([*[_Stream(stream)] * cut, *self._blocks[cut:]])
        with self._using(attention, blocks):
            return self.body(input_ids=tokens, position_ids=positions, use_cache=False).last_hidden_state.to(
                self.device
            )


class FastSite:
    def __init__(self, twin: Twin, hook: Hook, readout: FinalStates | LogitStates) -> None:
        self.twin, self.device, self.readout, self.state_size = twin, twin.device, readout, readout.state_size
        self.cut = twin.anatomy.first_block_changed(hook)
        # An edit within a block is made there, as the block runs again. Any other is added to the stream.
        self._tap = twin.anatomy.edit_at(hook) if self.cut == hook.layer else None

    def run(self, tokens: np.ndarray) -> FastRun:
        return FastRun(self, self.twin.clean(tokens, self.cut))

    def edited(self, tokens: Tensor, positions: Tensor, stream: Tensor, deltas: Tensor, attention: Pass) -> Tensor:
        """Return the final states of tokens [batch, length], with deltas [batch, length, d] added at the hook."""
        with taps.adding(self.twin.body, self._tap, deltas) if self._tap else nullcontext():
            return self.twin.rest(tokens, positions, stream if self._tap else stream + deltas, self.cut, attention)

    def logits(self, states: Tensor) -> Tensor:
        return self.readout.logits(states)

    def effect(self, change: Tensor, centred: bool) -> Tensor:
        return self.readout.effect(change, centred)

    def effect_on(self, change: Tensor, ids: np.ndarray | None, centred: bool) -> Tensor:
        return self.readout.effect_on(change, ids, centred)


@dataclass(frozen=True, eq=False)
class FastRun:
    site: FastSite
    kept: Clean

    def clean(self, sequences: np.ndarray, positions: np.ndarray) -> Tensor:
        if isinstance(self.site.readout, FinalStates):
            return self.kept.final[sequences, positions]
        once, repeated = distinct_pairs(sequences, positions)  # logits are costly, and edits share tokens
        return self.site.readout.states(self.kept.final[sequences[once], positions[once]])[repeated]

    def edit_position(self, sequences: np.ndarray, positions: np.ndarray, deltas: Tensor) -> Tensor:
        kept, device = self.kept, deltas.device
        final = kept.final.new_empty(len(deltas), kept.final.shape[-1])
        size = BATCH * batch_multiplier(device)
        # Whole batches have one shape. A short remainder joins the last of them.
        for which in np.split(np.argsort(sequences, kind="stable"), range(size, len(sequences) - size // 4, size)):
            which = which[np.arange(count := padded_count(len(which), device)) * len(which) // count]  # repeats some
            layout = Layout.of(sequences[which], positions[which], device)
            at = layout.sequence[None] + layout.span.start, layout.position[None]
            attention = Pass(kept.memory, layout)
            final[which] = self.site.edited(kept.tokens[at], at[1], kept.stream[at], deltas[which][None], attention)[0]
        return self.site.readout.states(final)

    def edit_sequences(self, sequences: np.ndarray, deltas: Tensor) -> Tensor:
        positions = torch.arange(deltas.shape[1], device=deltas.device)[None]
        final = self.site.edited(self.kept.tokens[sequences], positions, self.kept.stream[sequences], deltas, Pass({}))
        return self.site.readout.states(final)


def agrees(fast: FastSite, plain: Site, tokens: np.ndarray, values: Tensor) -> bool:
    """Return whether both paths give the same effects for random edits to one sequence.

    `values` [length, d] are the activations at the hook. The edits are a third as long as a typical one.
    """
    length = tokens.shape[1]
    sequences, positions = np.zeros(3, np.int64), np.array([1, length // 2, length - 1])
    deltas = torch.randn(3, values.shape[1], generator=torch.Generator().manual_seed(0), device="cpu").to(values)
    deltas *= values[1:].norm(dim=1).median() / 3 / deltas.norm(dim=1, keepdim=True)

    def effects(site: Site, deltas: Tensor) -> Tensor:
        run = site.run(tokens)
        change = run.edit_position(sequences, positions, deltas) - run.clean(sequences, positions)
        return site.effect_on(change, None, True)

    expected = effects(plain, deltas)
    try:
        excess = (effects(fast, deltas) - expected).norm() - AGREEMENT * expected.norm()
    except torch.OutOfMemoryError:
        raise
    except Exception:  # an architecture that the shortcut does not fit may fail in any way
        logging.getLogger("cognates").debug("The fast path failed.", exc_info=True)
        return False
    # Pythia's attention scores are so large that float32 hooks do not repeat to 1e-3 themselves.
    return bool(excess <= 0 or excess <= 10 * (effects(plain, deltas * (1 + 1e-5)) - expected).norm())
