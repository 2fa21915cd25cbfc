"""How many features two dictionaries share by their weights, for comparison with published figures."""

from collections.abc import Iterable
from pathlib import Path

from torch.nn.functional import normalize

from cognates.core.dictionaries.dictionary import BARE
from cognates.core.dictionaries.features import Features
from cognates.core.matching.shared import count_shared
from cognates.precompute.engine.job import Cost, Job, Work
from cognates.precompute.jobs.matching.candidates import Search
from cognates.precompute.store.schemas import Rows, rows


class Shared(Job):
    search: Search  # without text, so that a feature that is silent on it counts as it does in the paper

    @property
    def label(self) -> str:
        return f"Count the shared features of {self.search.title}"

    def cost(self, root: Path) -> Cost:
        return Cost(2 * self.search.cost(root).seconds)

    def run(self, work: Work) -> Iterable[Rows]:
        a, b = (member.weights.load(work) for member in (self.search.a, self.search.b))
        if BARE in (a.architecture, b.architecture) or a.encoder.shape[1] != b.encoder.shape[1]:
            return
        first, second = (Features(normalize(side.encoder).numpy()) for side in (a, b))
        count = count_shared(self.search.candidates(work)[0], (first, second), self.search.neighbours, work.device)
        yield rows("shared_features", **self.search.names, pairs=count, share=count / min(a.width, b.width))
