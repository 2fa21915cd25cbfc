"""What each feature fires on, and which tokens it pushes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from cognates.core.causal.contexts import all_contexts
from cognates.core.features import Features, Shard
from cognates.core.segments import distinct_pairs, expand, rank_within
from cognates.precompute.jobs.index import Subject
from cognates.precompute.jobs.job import Job, Work
from cognates.precompute.sources.language_model import LanguageModel
from cognates.precompute.store.schemas import Rows, rows

EXAMPLES, TOKENS = 8, 8
BEFORE, AFTER = 18, 6  # tokens shown around an example


def strongest_columns(weights: sparse.sparray) -> list[np.ndarray]:
    """For each row, its columns of largest weight, in order."""
    cells = weights.tocsr().tocoo()
    owners, columns = cells.coords
    ranks = rank_within(owners, -cells.data)
    top = np.flatnonzero(ranks < TOKENS)
    top = top[np.lexsort((ranks[top], owners[top]))]
    return np.split(columns[top], np.searchsorted(owners[top], np.arange(1, weights.shape[0])))


def feature_rows(name: str, features: Features, **descriptions: list[list[str]]) -> Rows:
    return rows(
        "features",
        dictionary=name,
        feature=np.arange(features.width),
        frequency=features.firings / features.index.shape[0],
        mass=features.mass,
        firings=features.firings,
        peak=features.index.max(axis=0).toarray(),
        **descriptions,
    )


def _firing_tokens(features: Features, shard: Shard, model: LanguageModel) -> list[list[str]]:
    """For each feature, the tokens that carry most of its mass."""
    ids = shard.tokens.ravel()[shard.places[features.index.indices]]
    shape = features.width, int(shard.tokens.max()) + 1
    totals = sparse.coo_array((features.index.data, (expand(features.firings)[0], ids)), shape)
    return [model.spell(found).tolist() for found in strongest_columns(totals)]


@dataclass(frozen=True, eq=False)
class Describe(Job):
    subject: Subject

    @property
    def label(self) -> str:
        return f"Describe the features of {self.subject.name}"

    @property
    def seconds(self) -> float:
        return self.subject.weights.width / 700

    @property
    def bytes(self) -> int:
        return 1200 * self.subject.weights.width

    def run(self, work: Work) -> Iterable[Rows]:
        features, model = self.subject.features(work), self.subject.activations.model(work)
        shard = self.subject.activations.tokens.shard(work)
        promoted, suppressed = [], []
        for block in torch.from_numpy(features.directions).split(256):
            logits = model.direct_logits(block)
            promoted += model.spell(logits.topk(TOKENS).indices.cpu().numpy()).tolist()
            suppressed += model.spell(logits.topk(TOKENS, largest=False).indices.cpu().numpy()).tolist()
            work.advance(len(promoted) / features.width)
        tokens = _firing_tokens(features, shard, model)
        yield feature_rows(self.subject.name, features, tokens=tokens, promoted=promoted, suppressed=suppressed)
        yield self._examples(features, shard, model)

    def _examples(self, features: Features, shard: Shard, model: LanguageModel) -> Rows:
        """The strongest firings, each from another sequence."""
        firings = all_contexts(features)
        firings = firings.take(np.sort(distinct_pairs(firings.features, shard.locate(firings.rows)[0])[0]))
        ranks = rank_within(firings.features, -firings.values)
        firings, ranks = firings.take(ranks < EXAMPLES), ranks[ranks < EXAMPLES]
        sequences, positions = shard.locate(firings.rows)
        starts = np.maximum(positions - BEFORE, 0)
        sizes = np.minimum(positions + AFTER + 1, shard.tokens.shape[1]) - starts
        example, offset = expand(sizes)
        at = (sequences[example], starts[example] + offset)
        shown = shard.rows()[at]
        values = np.where(shown >= 0, features.at(shown.clip(0), firings.features[example]), 0)
        ends = np.cumsum(sizes)
        windows = np.split(shard.tokens[at], ends)[:-1]
        return rows(
            "examples",
            dictionary=self.subject.name,
            feature=firings.features,
            rank=ranks + 1,
            activation=firings.values,
            text=[model.tokenizer.decode(window, clean_up_tokenization_spaces=False) for window in windows],
            tokens=[model.spell(window) for window in windows],
            activations=np.split(values.astype(np.float32), ends)[:-1],
            position=positions - starts,
        )
