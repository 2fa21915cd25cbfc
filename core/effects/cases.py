"""One context looked at closely: the likely next tokens that a feature moves, and what its partner restores."""

from typing import NamedTuple

import numpy as np
import torch

from cognates.core.devices import batch_multiplier
from cognates.core.dictionaries.features import Features
from cognates.core.swaps.site import Advance, clean_runs, no_progress
from cognates.core.swaps.substitution import Experiment

SHOWN_TOKENS = 8


class Cases(NamedTuple):
    """All but the rows are [pairs, SHOWN_TOKENS]."""

    rows: np.ndarray  # [pairs] of the activation index
    tokens: np.ndarray  # those whose probability the ablation changes most, the likeliest first
    clean: np.ndarray  # their probabilities
    ablated: np.ndarray
    swapped: np.ndarray  # with B's feature at its own activation
    ablation: np.ndarray  # in centred logits: ablated minus clean
    injection: np.ndarray  # in centred logits: with alpha * a_i * w_j added, minus ablated


def case_studies(
    test: Experiment,
    b: Features,
    features_a: np.ndarray,
    features_b: np.ndarray,
    alpha: np.ndarray,
    advance: Advance = no_progress,
) -> Cases:
    """Examine each pair in its strongest context. Every feature of A given must have one."""
    strongest = test.contexts.take(np.searchsorted(test.contexts.features, features_a))
    tokens = np.zeros((len(features_a), SHOWN_TOKENS), np.int64)
    found, site = np.zeros((5, *tokens.shape), np.float32), test.site
    size = 128 * batch_multiplier(site.device)
    for run, which, sequences, positions in clean_runs(site, test.shard, strongest.rows, size, advance):
        values, partners = strongest.values[which], features_b[which]
        removed = test.vectors(test.a, features_a[which], values)
        scales = (0 * values, b.at(strongest.rows[which], partners), alpha[which] * values)
        deltas = torch.cat([test.vectors(b, partners, scale) - removed for scale in scales])
        ablated, swapped, injected = run.edit_position(np.tile(sequences, 3), np.tile(positions, 3), deltas).chunk(3)
        clean = run.clean(sequences, positions)
        # Pairs that share a feature of A share these two runs, and the logits are most of the cost.
        _, first, same = np.unique(features_a[which], return_index=True, return_inverse=True)
        before, without = (site.logits(states[first]).softmax(-1) for states in (clean, ablated))
        top = (before - without).abs().topk(SHOWN_TOKENS).indices
        top = top.gather(1, before.gather(1, top).argsort(descending=True))
        tokens[which] = top[same].cpu()
        found[0, which], found[1, which] = (chances.gather(1, top)[same].cpu() for chances in (before, without))
        found[2, which] = site.logits(swapped).softmax(-1).gather(1, top[same]).cpu()
        shown, columns = np.unique(tokens[which], return_inverse=True)
        for place, change in ((3, ablated - clean), (4, injected - ablated)):
            effects = site.effect_on(change, shown, centred=True).cpu().numpy()
            found[place, which] = np.take_along_axis(effects, columns.reshape(len(which), -1), axis=1)
    return Cases(strongest.rows, tokens, *found)
