"""How much of one rung of a ladder appears in all the larger ones, for SAEs and for the baselines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from cognates.core.dictionaries.features import Features
from cognates.core.ladders import baselines
from cognates.core.ladders.stability import THRESHOLDS, Stability, stability
from cognates.core.seeds import generator
from cognates.precompute.engine.job import FLOPS, Cost, Job, Work
from cognates.precompute.jobs.member import Member
from cognates.precompute.jobs.vectors import Vectors
from cognates.precompute.store.schemas import Rows, rows

PREVALENT_OVER = 0.1  # the activation that counts toward prevalence


def _curve(found: Stability) -> dict[str, Any]:
    counts = {name: getattr(found, name) for name in ("stable", "one_to_one", "matched", "crowded", "own_nearest")}
    return {"threshold": THRESHOLDS, "total": len(found.retention), **counts}


class Rungs(Job):
    uses_device = False

    ladder: str
    names: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"List the ladder {self.ladder}"

    def run(self, work: Work) -> Iterable[Rows]:
        yield rows("ladders", ladder=self.ladder, dictionary=self.names)


class Stable(Job):
    version = 2

    member: Member
    larger: tuple[Member, ...]

    @property
    def label(self) -> str:
        return f"Find the features of {self.member.name} in larger dictionaries"

    def cost(self, root: Path) -> Cost:
        return Cost(0.3 + 2 * self.member.weights.product_seconds(sum(other.weights.width for other in self.larger)))

    def run(self, work: Work) -> Iterable[Rows]:
        features, name = self.member.live_features(work), self.member.name
        near = [self.member.closest_to(other, work) for other in self.larger]
        found = stability(features, [other.live_features(work) for other in self.larger], work.device, near)
        yield rows("stability", dictionary=name, **_curve(found))
        prevalence = (
            None if features.activations is None else (features.index > PREVALENT_OVER).sum(axis=0)[features.live]
        )
        columns = {"atomicity": found.atomicity, "retention": found.retention, "prevalence": prevalence}
        yield rows("atomicity", dictionary=name, feature=features.live, **columns)


class Centroids(Job):
    version = 2
    area = "activations"
    uses_device = False

    vectors: Vectors
    width: int
    repeat: int  # for a ladder with several dictionaries of this width
    gaussian: bool

    @property
    def label(self) -> str:
        return f"Fit {self.width} k-means centroids{' to Gaussian noise' if self.gaussian else ''}"

    def cost(self, root: Path) -> Cost:
        count, size = min(self.vectors.shape[0], baselines.MOST_ROWS), self.width * self.vectors.shape[1]
        return Cost(2 * baselines.ITERATIONS * count * size / FLOPS, 4 * size)

    def load(self, work: Work) -> Features | None:
        path = work.folder(self) / "directions.npy"
        return Features(np.load(path)) if path.exists() else None

    def run(self, work: Work) -> None:
        x = self.vectors.rows(work)
        if len(x) >= baselines.ROWS_PER_CENTROID * self.width:
            found = baselines.centroids(x, self.width, generator("centroids", self.width, self.repeat), self.gaussian)
            np.save(work.out / "directions.npy", found.directions)


class Baseline(Job):
    """A baseline ladder of the same widths: k-means centroids, or else random directions."""

    version = 2

    kind: str
    rungs: tuple[tuple[str, int], ...]  # name and width
    dimension: int
    centroids: tuple[Centroids, ...] = ()

    @property
    def label(self) -> str:
        return f"Measure the {self.kind} baseline of {self.rungs[0][0]} and up"

    def run(self, work: Work) -> Iterable[Rows]:
        rng = generator("random directions")
        made = [job.load(work) for job in self.centroids] or [
            baselines.random_directions(width, self.dimension, rng) for _, width in self.rungs
        ]
        ladder = [rung for rung in made if rung is not None]
        if len(ladder) < len(self.rungs):
            return  # too few rows for the widest, and a shorter ladder would be an easier test
        for (name, width), rung in zip(self.rungs, ladder, strict=True):
            if larger := [other for other in ladder if other.width > width]:
                found = stability(rung, larger, work.device)
                yield rows("stability_baselines", dictionary=name, baseline=self.kind, **_curve(found))
