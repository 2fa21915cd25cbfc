"""The swap test: remove a feature of A, put a set of B's features in its place, and see how much of its effect returns.

A set passes when its swap exceeds the mark. The swap looks only where A's feature fires, so a single partner must also
not lie mostly elsewhere, or one that is always on would pass.

Verdicts, groups, splits, swaps across layers and the live test all score their sets here. A set's result depends on
the text and the mark, and never on which other sets are scored with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from torch import Tensor

from cognates.core.dictionaries.encoding import OUTLIER_NORM
from cognates.core.dictionaries.features import Features, Shard
from cognates.core.matching.candidates import cosines
from cognates.core.seeds import generator
from cognates.core.segments import distinct_pairs, leading_within, rank_within
from cognates.core.swaps.candidates import Choice, choose
from cognates.core.swaps.contexts import Contexts, firings_of, spread_contexts
from cognates.core.swaps.repeats import first_sequences
from cognates.core.swaps.rounds import Pool, round_sizes, swaps_at_hook, swaps_in_rounds
from cognates.core.swaps.sets import errors_at_hook, members_firing
from cognates.core.swaps.site import Advance, Site, no_progress
from cognates.core.swaps.substitution import OUR_PROTOCOL, Experiment, Protocol, products
from cognates.core.swaps.verdicts import AT_HOOK, FEWEST_CONTEXTS, IN_MODEL, MOST_ELSEWHERE, Swaps

FEWEST_SCORED = 8  # contexts that must be left for scoring, if a feature is to spare any for choosing
FEWEST_SEQUENCES = 5  # with fewer, even the choice of the set may be chance, so no result is sure
POOLED_AT_ONCE = 1 << 18  # contexts


def token_weights(norms: np.ndarray) -> np.ndarray:
    """How much an error counts on each token: the model normalises its stream, so less on a long one."""
    median = np.median(norms) if len(norms) else 1
    return (norms / median).clip(1 / OUTLIER_NORM, OUTLIER_NORM).astype(np.float64) ** -2


def _blocks(counts: np.ndarray) -> list[np.ndarray]:
    """Divide the places of these counts of contexts into blocks that fit in the processor's cache."""
    return np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts) // POOLED_AT_ONCE)) + 1)


@dataclass(frozen=True, eq=False)
class SwapTest:
    """One dictionary on a shard of text, and the others whose features may stand in for its own."""

    site: Site | None  # None measures the swap at the hook, with no model after it
    shard: Shard
    a: Features
    targets: tuple[Features, ...]
    norms: np.ndarray  # [rows] of the tensor that the dictionaries write
    contexts: int = 16  # the study's count for each feature, which sets the sizes of the rounds
    protocol: Protocol = OUR_PROTOCOL
    reconstruction_error: Callable[[np.ndarray], Tensor] | None = None  # as in `Experiment`
    outliers: bool = True  # whether outlier tokens count
    few: bool = False  # whether to run only the sequences that are needed, instead of the chunks that a site keeps
    main: SwapTest | None = None  # the test on the whole text, if this shard holds only where some rare features fire
    read: int = 0  # the tokens from which such a shard was gathered
    device: str = "cpu"  # on which directions are multiplied

    @property
    def tested_in(self) -> str:
        return IN_MODEL if self.site else AT_HOOK

    @cached_property
    def is_outlier(self) -> np.ndarray:
        return self.norms > OUTLIER_NORM * np.median(self.norms)

    @cached_property
    def weights(self) -> np.ndarray:
        return token_weights(self.norms)

    @cached_property
    def _counted_weights(self) -> np.ndarray:
        return self.weights * (self.outliers | ~self.is_outlier)

    @cached_property
    def quarters(self) -> np.ndarray:
        """The quarter of the sequences in which each token lies. A shard's passages are in random order."""
        return 4 * self.shard.places // self.shard.tokens.size

    @cached_property
    def sequences(self) -> np.ndarray:
        """The sequence that each token counts under in an interval. Repeated text counts once."""
        return first_sequences(self.shard)

    @cached_property
    def _draws(self) -> np.ndarray:
        # By token, so that a feature is tested in the same contexts whichever others are tested with it.
        return 1 - generator("verdict contexts").random(len(self.norms))

    @cached_property
    def _b(self) -> Features:
        """All targets as one dictionary, so that they share each ablation."""
        return reduce(Features.beside, self.targets)

    def firings(self, features: np.ndarray, among: np.ndarray | bool = True) -> Contexts:
        """List every firing that counts of these ascending features, on the rows that `among` marks."""
        found, counted = firings_of(self.a, features), among & (self.outliers | ~self.is_outlier)
        return found if counted.all() else found.take(np.flatnonzero(counted[found.rows]))

    def count_sequences(self, contexts: Contexts) -> np.ndarray:
        """Count the sequences in which each of A's features has one of these contexts."""
        once = distinct_pairs(contexts.features, self.sequences[contexts.rows])[0]
        return np.bincount(contexts.features[once], minlength=self.a.width)

    def enough(self, contexts: Contexts) -> np.ndarray:
        """List the features that have enough of these contexts to be tested."""
        counts = np.bincount(contexts.features, minlength=self.a.width)
        return np.flatnonzero((np.minimum(counts, self.contexts) >= FEWEST_CONTEXTS) & self.a.is_live)

    def _past_own_quarter(self, found: Contexts) -> np.ndarray:
        """Tell which firings follow the first quarter of their feature's sequences, wherever in the shard those lie."""
        firsts, cells = distinct_pairs(found.features, self.sequences[found.rows])
        owners = found.features[firsts]
        return (rank_within(owners, found.rows[firsts]) >= np.bincount(owners)[owners] // 4)[cells]

    def split(self, features: np.ndarray) -> tuple[Contexts, Contexts]:
        """Divide the firings into those that choose sets and those that score them. A rare feature's all score."""
        found = self.firings(features)
        later = self._past_own_quarter(found) if self.main else self.quarters[found.rows] > 0
        left = np.bincount(found.features, later, self.a.width)
        scores = later | (left < FEWEST_SCORED)[found.features]
        return found.take(np.flatnonzero(~scores)), found.take(np.flatnonzero(scores))

    def choose(self, target: int, features: np.ndarray, contexts: Contexts, groups: bool = False) -> Choice:
        b = self.targets[target]
        allowed = b.is_live | (self.main or self).targets[target].is_live
        return choose(
            self.a, b, features, contexts, self.weights, allowed, groups, self.site.device if self.site else self.device
        )

    def experiment(self, contexts: Contexts, count: int | None = None) -> Experiment:
        """Return the experiment in the model on these contexts, or on a random `count` of each feature's."""
        assert self.site is not None
        if count:
            contexts = contexts.take(leading_within(contexts.features, self._draws[contexts.rows], count))
        found = Experiment(self.site, self.shard, self.a, contexts, self.protocol, self.reconstruction_error)
        return found.narrowed(contexts) if self.few else found

    def on_fixed_contexts(self, name: str, features: np.ndarray | None = None) -> Experiment:
        """Return the experiment on the paper's contexts, which are spread over each feature's range of activations."""
        contexts = spread_contexts(self.a, self.contexts, generator("contexts", name))
        return self.experiment(contexts if features is None else contexts.only(features))

    def _pools(self, features: np.ndarray, sets: np.ndarray, contexts: Contexts, most: int) -> Iterator[Pool]:
        """Measure each context's squared effect and swap error at the hook, for a block of sets at a time."""
        features = np.where(sets[:, 0] >= 0, features, -1)  # an empty set gets no contexts
        for block in _blocks(contexts.counts(features)):
            (own, rows, values), owners, _ = contexts.of(features[block])
            errors = errors_at_hook(self.a, self._b, own, values, members_firing(self._b, sets[block], owners, rows))
            squares = self.weights[rows] * [values.astype(np.float64) ** 2, errors]
            pool = Pool(owners, rows, self.sequences[rows], self._draws[rows], *squares)
            if self.protocol.positions == "all":  # a context is then a whole sequence
                pool = pool.merged(self.shard.locate(rows)[0])
            pool = pool.condensed(most)
            yield pool._replace(owners=block[pool.owners])

    @cached_property
    def _masses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each target feature's weighted squared activation, and in effect how many sequences that lies in."""
        weights = self._counted_weights
        codes = self._b.by_token
        squares = sparse.csr_array((np.square(codes.data, dtype=np.float64), codes.indices, codes.indptr), codes.shape)
        places = self.sequences.astype(codes.indices.dtype), np.arange(len(weights), dtype=codes.indices.dtype)
        by_sequence = sparse.csr_array((weights, places)) @ squares
        totals = by_sequence.sum(axis=0)
        return totals, totals**2 / by_sequence.power(2).sum(axis=0).clip(min=1e-300)

    def _inside_and_outside(self, features: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum each partner's weighted squared activation where its feature fires, and where that is silent."""
        inside = np.zeros(len(features))
        for block in _blocks(self.a.firings[features] + self._b.firings[partners]):
            together = self._b.index[:, partners[block]].multiply(self.a.index[:, features[block]].astype(bool))
            inside[block] = self._counted_weights @ together.power(2)
        return inside, (self._masses[0][partners] - inside).clip(min=0)

    def _elsewhere(self, features: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the share of each partner that lies where its feature is silent, and the margin of its interval."""
        if not len(features):
            return np.zeros(0), np.zeros(0)
        inside, outside = self._inside_and_outside(features, partners)
        if self.main:  # gathering has dropped most of the text in which the feature is silent
            unbiased = self.main._inside_and_outside(features, partners)[1] * self.read / self.main.shard.tokens.size
            outside = np.maximum(outside, unbiased)
        share = outside / (inside + outside).clip(min=1e-300)
        return share, 2 * np.sqrt(share * (1 - share) / self._masses[1][partners].clip(min=1))

    def score(
        self,
        features: np.ndarray,
        sets: np.ndarray,
        contexts: Contexts,
        mark: float,
        targets: np.ndarray | int = 0,
        sizes: Sequence[int] = (),
        advance: Advance = no_progress,
        watched: np.ndarray | None = None,
    ) -> Swaps:
        """Score sets [..., size] on their features' contexts, in rounds. An empty set is not tested.

        Args:
            features: The feature of A that each set stands in for. It broadcasts against the sets, as `targets` does.
            sets: Their members, padded with -1.
            contexts: Where the features may be tested.
            mark: The swap that a set must exceed. A set gets more contexts while its interval holds the mark.
            targets: The dictionary that each set is from.
            sizes: The contexts that a set has had by the end of each round, in place of the study's.
            advance: Is told the share of the work that is done.
            watched: For each set, another swap than the mark, for deciding whether it gets more contexts.
        """
        shape, sizes = sets.shape[:-1], sizes or round_sizes(self.contexts)
        given = features, targets, mark if watched is None else watched
        features, targets, watched = (np.broadcast_to(values, shape).ravel() for values in given)
        offsets, sets = np.cumsum([0, *(b.width for b in self.targets)]), sets.reshape(-1, sets.shape[-1])
        sets = np.where(sets >= 0, sets + offsets[targets, None], -1)
        members = (sets >= 0).sum(axis=1)
        pool = Pool.joined(self._pools(features, sets, contexts, sizes[-1] if self.site else 0))
        cosine = np.where(members == 1, cosines(self.a, self._b, features, sets[:, 0]), np.nan)
        ceilings, rounds = np.nan_to_num(2 * cosine - 1, nan=1), iter(range(len(sizes)))

        def measure(drawn: Pool) -> np.ndarray:
            left = 0.5 ** next(rounds)  # each round is about half of the work that is left
            own = features[drawn.owners]
            trials = self.experiment(Contexts(own, drawn.rows, self.a.at(drawn.rows, own)))
            return products(trials, self._b, sets[drawn.owners], lambda share: advance(1 - left + share * left / 2))

        at_hook = swaps_at_hook(pool, ceilings)
        if self.site:
            found, counts = swaps_in_rounds(pool, ceilings, measure, sizes, watched)
        else:
            found, counts = at_hook, contexts.counts(features) * (members > 0)
        (swap, low, high), (elsewhere, margin) = found, np.full((2, len(sets)), np.nan)
        alone = (members == 1) & (counts > 0) & np.isfinite(mark)  # under no mark, only the swap is wanted
        elsewhere[alone], margin[alone] = self._elsewhere(features[alone], sets[alone, 0])

        def passes(swap: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
            return (swap > mark) & ~(elsewhere > MOST_ELSEWHERE)  # a group's members may well fire elsewhere

        settled = passes(low, elsewhere + margin) == passes(high, elsewhere - margin)
        settled &= self.count_sequences(contexts)[features] >= FEWEST_SEQUENCES
        estimated = at_hook[0], passes(at_hook[0], elsewhere)
        columns = *found, counts, passes(swap, elsewhere), settled, *estimated, cosine, elsewhere
        return Swaps._make(values.reshape(shape) for values in columns)

    def score_pairs(
        self, features: np.ndarray, partners: np.ndarray, mark: float, advance: Advance = no_progress
    ) -> Swaps:
        """Score any pairs with the first target, just as a verdict would. A feature that is too rare gets NaN."""
        scoring = self.split(np.unique(features))[1]
        return self.score(features, partners[:, None], scoring.only(self.enough(scoring)), mark, advance=advance)
