"""What each feature of an embedding model fires on: its strongest texts and their distinctive words."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from cognates.core.causal.contexts import all_contexts
from cognates.core.features import Features
from cognates.core.segments import rank_within
from cognates.precompute.jobs.describe import EXAMPLES, feature_rows, strongest_columns
from cognates.precompute.jobs.embeddings import Embeddings
from cognates.precompute.jobs.index import Subject
from cognates.precompute.jobs.job import Job, Work
from cognates.precompute.store.schemas import Rows, rows


def _distinctive_words(features: Features, texts: list[str]) -> list[list[str]]:
    counter = CountVectorizer(binary=True, stop_words="english")
    try:
        counts = sparse.csr_array(counter.fit_transform(texts))
    except ValueError:  # no text has a word
        return [[] for _ in range(features.width)]
    rarity = np.log((1 + len(texts)) / counts.sum(axis=0))
    # Cubed, so that a feature's strong firings name it and its many weak ones do not.
    weights = (features.index.astype(np.float64).power(3).T @ counts).multiply(rarity)
    words = counter.get_feature_names_out()
    return [words[found].tolist() for found in strongest_columns(weights)]


@dataclass(frozen=True, eq=False)
class DescribeTexts(Job):
    subject: Subject
    embeddings: Embeddings

    @property
    def label(self) -> str:
        return f"Describe the features of {self.subject.name}"

    @property
    def bytes(self) -> int:
        return 1000 * self.subject.weights.width

    def run(self, work: Work) -> Iterable[Rows]:
        features = self.subject.features(work)
        texts = self.embeddings.texts.column(work, "text", 0, features.index.shape[0])
        yield feature_rows(self.subject.name, features, tokens=_distinctive_words(features, texts))
        firings = all_contexts(features)
        ranks = rank_within(firings.features, -firings.values)
        firings, ranks = firings.take(ranks < EXAMPLES), ranks[ranks < EXAMPLES]
        shown = [texts[row] for row in firings.rows]
        yield rows(
            "examples",
            dictionary=self.subject.name,
            feature=firings.features,
            rank=ranks + 1,
            activation=firings.values,
            text=shown,
            tokens=[[text] for text in shown],
            activations=list(firings.values[:, None]),
            position=0,
        )
