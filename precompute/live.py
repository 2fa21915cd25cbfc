"""The substitution test on one text, by the same code that scores a study."""

from __future__ import annotations

import threading
from typing import NamedTuple

import numpy as np
import torch

from cognates.core.causal.contexts import all_contexts
from cognates.core.causal.substitution import Experiment, score_pairs
from cognates.core.dictionary import Dictionary
from cognates.core.encoding import encode_sparse
from cognates.core.errors import InputError
from cognates.core.features import Features, Shard
from cognates.core.seeds import generator
from cognates.precompute.families import setting_of
from cognates.precompute.sources.devices import choose_device
from cognates.precompute.sources.language_model import LanguageModel, first_token, load_model, special_tokens

LONGEST_TEXT = 20_000  # characters
MOST_TOKENS = 512
PREDICTIONS = 10
_model_in_use = threading.Lock()


class PairScore(NamedTuple):
    """None where A's feature does not fire."""

    feature_b: int
    recovery: float | None
    alpha: float | None
    swap: float | None
    contexts: int


class Predictions(NamedTuple):
    """Next-token probabilities at one position, for the tokens likeliest in any of the four runs."""

    position: int
    alpha: float
    tokens: list[str]
    clean: list[float]
    ablated: list[float]
    substituted: list[float]  # B's direction at alpha times A's activation
    swapped: list[float]  # B's direction at B's own activation


class Result(NamedTuple):
    tokens: list[str]
    activations_a: list[float]  # zero at the positions that do not count
    activations_b: list[float]
    score: PairScore
    random: PairScore | None  # another feature of B, drawn at random
    predictions: Predictions | None


class LiveTest:
    """Two dictionaries of one model and hook. Threads may share it."""

    def __init__(
        self,
        a: Dictionary,
        b: Dictionary,
        names: tuple[str, str],
        model: str | None = None,
        hook: str | None = None,
        device: str | None = None,
    ) -> None:
        self.a, self.b, self.names, self.device = a, b, names, choose_device(device)
        one, other = setting_of(names[0], a, model, hook), setting_of(names[1], b, model, hook)
        if (one.model, one.hook) != (other.model, other.hook):
            raise InputError(
                f"{self.names[0]} reads {one.model.name} at {one.hook.name}, and {self.names[1]} reads "
                f"{other.model.name} at {other.hook.name}. A swap needs two SAEs of one model and hook."
            )
        self._setting = one

    def _shard(self, model: LanguageModel, text: str) -> Shard:
        if not text.strip() or len(text) > LONGEST_TEXT:
            raise InputError(
                f"The text has {len(text.strip()):,} characters. Give between 1 and {LONGEST_TEXT:,}."
            )
        ids = model.tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        tokens = np.array([[first_token(model.tokenizer)] * self.a.prepend_bos + ids])
        most = min(MOST_TOKENS, model.source.longest)
        if tokens.size > most:
            raise InputError(
                f"The text has {tokens.size:,} tokens, and the live test takes {most}. Shorten it."
            )
        counted = ~np.isin(tokens[0], special_tokens(model.tokenizer))
        counted[0] = False
        return Shard(tokens, np.flatnonzero(counted))

    def run(
        self,
        feature_a: int,
        feature_b: int,
        text: str,
        alpha: float | None = None,
        position: int | None = None,
        live_b: np.ndarray | None = None,
    ) -> Result:
        """Predictions default to the fitted alpha and A's strongest position. `live_b` is drawn from."""
        for name, dictionary, feature in zip(
            self.names, (self.a, self.b), (feature_a, feature_b), strict=True
        ):
            if not 0 <= feature < dictionary.width:
                raise InputError(
                    f"{name} has no feature {feature}. Choose one from 0 to {dictionary.width - 1}."
                )
        with _model_in_use, torch.no_grad():
            model = load_model(self._setting.model, self.device)
            shard, hook = self._shard(model, text), self._setting.hook
            length = shard.tokens.size
            # Every position is encoded, so that a text with none that counts needs no case of its own.
            stream = model.stream(shard.tokens, hook)[0].cpu().numpy()
            a, b = (
                Features(d.directions.numpy(), encode_sparse(d, stream)[shard.places])
                for d in (self.a, self.b)
            )
            fired = np.zeros((2, length))
            fired[0, shard.places] = a.index[:, [feature_a]].toarray()[:, 0]
            fired[1, shard.places] = b.index[:, [feature_b]].toarray()[:, 0]

            pool = np.setdiff1d(
                np.flatnonzero(b.directions.any(axis=1)) if live_b is None else live_b, feature_b
            )
            partners = np.append(feature_b, generator("live", feature_a, feature_b).permutation(pool)[:1])
            test = Experiment(model.site(hook, length), shard, a, all_contexts(a))
            scores = score_pairs(test, b, np.full(len(partners), feature_a), partners)
            found = [
                PairScore(int(j), *(None if np.isnan(v) else float(v) for v in values), int(n))
                for j, n, *values in zip(
                    partners, scores.contexts, scores.recovery, scores.alpha, scores.swap, strict=True
                )
            ]
            predictions = None
            if found[0].alpha is not None:
                at = position if position in np.flatnonzero(fired[0]) else int(fired[0].argmax())
                assert at is not None
                scale = found[0].alpha if alpha is None else alpha
                predictions = _predict(
                    model, test, a.directions[feature_a], b.directions[feature_b], fired[:, at], at, scale
                )
            tokens = model.spell(shard.tokens[0]).tolist()
        return Result(
            tokens,
            fired[0].tolist(),
            fired[1].tolist(),
            found[0],
            found[1] if len(found) > 1 else None,
            predictions,
        )


def _predict(
    model: LanguageModel,
    test: Experiment,
    w_a: np.ndarray,
    w_b: np.ndarray,
    fired: np.ndarray,
    position: int,
    alpha: float,
) -> Predictions:
    removed = fired[0] * w_a
    deltas = np.stack([0 * removed, -removed, alpha * fired[0] * w_b - removed, fired[1] * w_b - removed])
    run = test.site.run(test.shard.tokens)
    states = run.nudged(
        np.zeros(4, np.int64), np.full(4, position), torch.from_numpy(deltas).float().to(model.device)
    )
    probabilities = test.site.logits(states).softmax(-1).cpu()
    top = probabilities.amax(0).topk(PREDICTIONS).indices
    top = top[probabilities[0, top].argsort(descending=True)]
    return Predictions(position, alpha, model.spell(top.numpy()).tolist(), *probabilities[:, top].tolist())
