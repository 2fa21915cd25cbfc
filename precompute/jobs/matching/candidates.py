"""The candidate search between two dictionaries, which all their matchers share."""

import hashlib
import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cognates.core.dictionaries.features import Features
from cognates.core.matching.assignment import CLOSE, DENSE_CELLS, crowded, pw_mcc
from cognates.core.matching.candidates import Candidates, by_activation, joined, with_opposites
from cognates.core.matching.matchers import Problem
from cognates.core.matching.sinkhorn import sinkhorn
from cognates.core.matching.transport import TransportSettings
from cognates.precompute.engine.job import Cost, Job, Work
from cognates.precompute.inputs.models.token_text import common_places
from cognates.precompute.jobs.data.activations import Activations
from cognates.precompute.jobs.data.index import cofiring_seconds
from cognates.precompute.jobs.member import Member
from cognates.precompute.store.schemas import Rows, rows


def _digest(arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in arrays:
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _solve_once(work: Work, keep: bool, *problem: Any, device: str) -> np.ndarray:
    return work.once(_digest(problem), lambda: [partial(sinkhorn, device=device)(*problem)], keep)[0]


def have_same_tokens(a: Member, b: Member) -> bool:
    if not (a.index and isinstance(a.index.activations, Activations)):  # then only one family's are compared
        return True
    return a.activations.tokens.key == b.activations.tokens.key


def common_rows(work: Work, a: Member, b: Member) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of each side that end at the same place in the text, in A's order."""
    return common_places(a.activations.tokens.anchors(work), b.activations.tokens.anchors(work))


class Search(Job):
    version = 3

    a: Member
    b: Member
    directions: bool  # False matches by activations alone
    neighbours: int
    absolute: bool

    @property
    def names(self) -> dict[str, str]:
        return {"source": self.a.name, "target": self.b.name}

    @property
    def title(self) -> str:
        return f"{self.a.name} and {self.b.name}"

    @property
    def label(self) -> str:
        return f"Find candidates between {self.title}"

    @property
    def size(self) -> int:
        """About how many candidates there are."""
        return self.neighbours * (self.a.weights.width + self.b.weights.width) * 2 // 3

    def cost(self, root: Path) -> Cost:
        seconds = self.size / 4e5 + 2 * self.a.weights.product_seconds(self.b.weights.width)
        seconds += (2 if self.directions else 4) * cofiring_seconds(self.a.index, self.b.index, root)
        return Cost(seconds, 20 * self.size)

    def sides(self, work: Work) -> tuple[Features, Features]:
        """Return both dictionaries on the same tokens."""
        a, b = self.a.live_features(work), self.b.live_features(work)
        if have_same_tokens(self.a, self.b):
            return a, b
        in_a, in_b = common_rows(work, self.a, self.b)
        return Features(a.directions, a.index[in_a]), Features(b.directions, b.index[in_b])

    def _arrays(self, work: Work) -> list[np.ndarray]:
        """Return the fields of the near candidates and then of the opposite ones, with a scalar for each None."""
        a, b = self.sides(work)
        if self.directions:
            found = with_opposites(a, b, self.neighbours, self.absolute, work.device, a.width * b.width > DENSE_CELLS)
        else:
            found = (near := by_activation(a, b, self.neighbours)), Candidates(near.a[:0], near.b[:0], None)
        return [np.zeros(()) if values is None else values for candidates in found for values in candidates]

    def candidates(self, work: Work) -> tuple[Candidates, Candidates]:
        """Return the near and the opposite candidates. They are so large that only a run keeps them."""
        fields = [values if values.ndim else None for values in work.once(self.key, lambda: self._arrays(work))]
        return Candidates._make(fields[: len(fields) // 2]), Candidates._make(fields[len(fields) // 2 :])

    def problem(self, work: Work, settings: TransportSettings | None = None, keep: bool = False) -> Problem:
        """With `keep`, a transport plan that is solved serves the run's later jobs too."""
        settings, solve = settings or TransportSettings(absolute=self.absolute), partial(_solve_once, work, keep)
        return Problem(*self.sides(work), self.candidates(work)[0], settings, self.neighbours, work.device, solve)

    def _warn_of_crowding(self, a: Features, b: Features, near: Candidates) -> None:
        if count := min(map(len, crowded(a, b, near, self.neighbours, self.absolute))):
            logging.getLogger("cognates").warning(
                f"In each of {self.title}, at least {count:,} features have {self.neighbours} or more of the other's "
                f"within a cosine of {CLOSE}. Hungarian matching and PW-MCC look past those candidates, but the other "
                "matchers may miss pairs among them. Raise matching.candidates in a study file to find them."
            )

    def run(self, work: Work) -> None:
        """Store only a digest, by which the jobs that read the candidates can tell that they have changed."""
        near, _ = self.candidates(work)
        if self.directions:
            self._warn_of_crowding(*self.sides(work), near)
        (work.out / "digest.txt").write_text(_digest(values for values in near if values is not None))


class Comparison(Job):
    """List two dictionaries as compared."""

    search: Search
    axis: str  # what differs between them
    family: str | None  # if they share one

    @property
    def label(self) -> str:
        return f"List the comparison of {self.search.title}"

    @property
    def slot(self) -> str:
        return f"List {self.search.folder}"  # whatever its family is called

    def run(self, work: Work) -> Iterable[Rows]:
        a, b = self.search.sides(work)
        yield rows(
            "comparisons",
            **self.search.names,
            axis=self.axis,
            family=self.family,
            live_a=len(a.live),
            live_b=len(b.live),
            pw_mcc=pw_mcc(a, b, joined(*self.search.candidates(work)), self.search.neighbours)
            if self.search.directions
            else None,
        )
