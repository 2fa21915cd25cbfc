"""The jobs that help with finding and reading features: probes, relatives, labels and the atlas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cognates import data
from cognates.core.atomicity.hierarchy import Hierarchy
from cognates.core.errors import InputError
from cognates.precompute.families import Family
from cognates.precompute.firing import Source
from cognates.precompute.jobs.atlas import Atlas
from cognates.precompute.jobs.catalogue import Setting
from cognates.precompute.jobs.describe import Describe
from cognates.precompute.jobs.describe_texts import DescribeTexts
from cognates.precompute.jobs.index import Index, Subject
from cognates.precompute.jobs.job import Job
from cognates.precompute.jobs.labels import Labels
from cognates.precompute.jobs.probe import Probes
from cognates.precompute.jobs.relatives import Cofiring, Neighbours
from cognates.precompute.jobs.stored import Listed
from cognates.precompute.ladders import TextLadder
from cognates.precompute.sources.hierarchies import read_hierarchy
from cognates.precompute.sources.labellers import EndpointLabeller, LocalLabeller
from cognates.precompute.sources.models import find_model
from cognates.precompute.sources.passages import MAIN
from cognates.precompute.sources.stored_embeddings import StoredEmbeddings
from cognates.precompute.store.paths import inside
from cognates.precompute.study import Study

KEPT = "hierarchies"  # the folder of a study that holds those given later


def find_hierarchy(source: str | Path, base: Path = Path()) -> Hierarchy:
    """A file, or else the name of a bundled one."""
    path, bundled = base / Path(source).expanduser(), {path.stem: path for path in data.HIERARCHIES.glob("*.json")}
    if not path.is_file() and str(source) not in bundled:
        raise InputError(f"There is no hierarchy file {path}. Give one, or name one of: {', '.join(sorted(bundled))}.")
    return read_hierarchy(path if path.is_file() else bundled[str(source)])


@dataclass(frozen=True)
class Asked:
    hierarchy: Hierarchy
    block: str | None  # the one ladder or family to probe, if not all

    def applies_to(self, block: str) -> bool:
        return self.block in (None, block)


def hierarchies_of(study: Study, base: Path) -> list[Asked]:
    asked = [Asked(find_hierarchy(block.source, base), block.ladder) for block in study.hierarchies]
    for one, other in combinations(asked, 2):
        if one.hierarchy.name == other.hierarchy.name and one.hierarchy != other.hierarchy:
            raise InputError(f"Two hierarchies are named '{one.hierarchy.name}'. Rename one of the files.")
    return asked


def probed_texts(asked: Sequence[Asked], block: str) -> tuple[str, ...]:
    return tuple(sorted({text for one in asked if one.applies_to(block) for text in one.hierarchy.texts}))


def kept_hierarchies(root: Path) -> list[Hierarchy]:
    return [read_hierarchy(inside(root, path.relative_to(root))) for path in sorted(root.glob(f"{KEPT}/[!.]*/*"))]


def space_name(model: str | None, revision: str | None, hook: str | None) -> str:
    """Directions with one such name can be compared."""
    return " at ".join(filter(None, (model or "an unnamed model", revision, hook)))


@dataclass(frozen=True)
class Shelf:
    """The dictionaries of one family or ladder that has text."""

    name: str
    block: str
    source: Source
    subjects: tuple[Subject, ...]  # on the main shard
    described: tuple[Job, ...]
    cofired: tuple[Subject, ...]  # on the most text there is

    @staticmethod
    def of_family(family: Family) -> Shelf:
        assert family.setting is not None
        subjects = tuple(family.subject(member, MAIN) for member in family.members)
        return Shelf(family.name, family.block, family.setting, subjects, tuple(map(Describe, subjects)), subjects)

    @staticmethod
    def of_ladder(ladder: TextLadder) -> Shelf:
        rungs, name = tuple(ladder.rungs.values()), ladder.block.name
        described = tuple(DescribeTexts(rung, ladder.main) for rung in rungs)
        vectors = ladder.train if ladder.main.shape[0] < ladder.train.shape[0] <= 1 << 20 else ladder.main
        cofired = tuple(Subject(rung.name, rung.weights, Index(rung.weights, vectors)) for rung in rungs)
        return Shelf(name, name, ladder.main.chunks[0].embedder, rungs, described, cofired)

    @property
    def space(self) -> str:
        if isinstance(self.source, Setting):
            return space_name(self.source.model.name, self.source.model.revision, self.source.hook.name)
        return space_name(self.source.name, None, None)

    @property
    def listed(self) -> tuple[Listed, ...]:
        pairs = zip(self.subjects, self.described, strict=True)
        return tuple(Listed(s.name, s.weights.width, s.weights, described) for s, described in pairs)


def probes(shelf: Shelf, asked: Sequence[Asked], kept: Sequence[Hierarchy]) -> Iterator[Job]:
    """A hierarchy of the study file comes before one of the same name that was given later."""
    if isinstance(shelf.source, StoredEmbeddings):
        if any(one.block == shelf.block for one in asked):
            raise InputError(f"'{shelf.name}' has stored embeddings, and no model to embed a hierarchy. Name another.")
        return
    hierarchies = [*kept, *(one.hierarchy for one in asked if one.applies_to(shelf.block))]
    for hierarchy in {hierarchy.name: hierarchy for hierarchy in hierarchies}.values():
        yield Probes(hierarchy, shelf.name, shelf.source, shelf.listed)


def relatives(shelves: Sequence[Shelf], compared: set[frozenset[str]]) -> Iterator[Job]:
    yield from (Cofiring(subject) for shelf in shelves for subject in shelf.cofired)
    placed = [(shelf.space, subject) for shelf in shelves for subject in shelf.subjects]
    for (space, a), (other_space, b) in combinations(placed, 2):
        if space == other_space and frozenset((a.name, b.name)) not in compared:
            yield Neighbours(a, b)


def labels(study: Study, shelves: Sequence[Shelf], base: Path, download: bool) -> Iterator[Job]:
    if not (asked := study.labels):
        return
    subjects = {subject.name: subject for shelf in shelves for subject in shelf.subjects}
    if unknown := set(asked.dictionaries or ()) - subjects.keys():
        raise InputError(f"labels.dictionaries names '{min(unknown)}'. Choose among: {', '.join(subjects)}.")
    model = str(base / asked.model) if (base / asked.model).is_dir() else asked.model
    labeller = (
        EndpointLabeller(asked.endpoint, asked.model)
        if asked.endpoint
        else LocalLabeller(find_model(model, None, download))
    )
    yield from (Labels(subjects[name], labeller, asked.features) for name in asked.dictionaries or subjects)


def atlases(placed: Iterable[tuple[str, Listed]]) -> Iterator[Job]:
    spaces: dict[str, list[Listed]] = {}
    for space, listed in placed:
        spaces.setdefault(space, []).append(listed)
    return (Atlas(space, tuple(members)) for space, members in spaces.items())
