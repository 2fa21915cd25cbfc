"""Which hierarchies a study probes: those of its file, and those that were added to its folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

from cognates import data
from cognates.core.errors import InputError
from cognates.core.interpreting.hierarchy import Hierarchy
from cognates.precompute.inputs.text.hierarchies import read_hierarchy
from cognates.precompute.store.kept_files import HIERARCHIES
from cognates.precompute.store.settings import Ladder, Study


def find_hierarchy(source: str | Path, base: Path = Path(), encoding: str | None = None) -> Hierarchy:
    """A file, or else the name of a bundled one."""
    path, bundled = base / Path(source).expanduser(), {path.stem: path for path in data.HIERARCHIES.glob("*.json")}
    if not path.is_file() and str(source) not in bundled:
        raise InputError(f"There is no hierarchy file {path}. Give one, or name one of: {', '.join(sorted(bundled))}.")
    return read_hierarchy(path, encoding) if path.is_file() else read_hierarchy(bundled[str(source)])


@dataclass(frozen=True)
class Asked:
    hierarchy: Hierarchy
    block: str | None  # the one ladder or family to probe, if not all
    spared: frozenset[str] = frozenset()  # the ladders that list their own hierarchies

    def applies_to(self, block: str) -> bool:
        return self.block == block or (self.block is None and block not in self.spared)


def hierarchies_of(study: Study, base: Path) -> list[Asked]:
    find = cache(lambda source: find_hierarchy(source, base, study.text.encoding))
    own = {ladder.name: ladder.hierarchies for ladder in study.ladders if ladder.hierarchies is not None}
    asked = [Asked(find(block.source), block.ladder, frozenset(own)) for block in study.hierarchies]
    asked += [Asked(find(source), ladder) for ladder, sources in own.items() for source in sources]
    for one, other in combinations(asked, 2):
        if one.hierarchy.name == other.hierarchy.name and one.hierarchy != other.hierarchy:
            raise InputError(f"Two hierarchies are named '{one.hierarchy.name}'. Rename one of the files.")
    return asked


def unseen_texts(study: Study, base: Path, asked: Sequence[Asked], ladder: Ladder) -> tuple[str, ...]:
    """List the texts that a ladder may not be trained on."""
    hierarchies = [one.hierarchy for one in asked if one.applies_to(ladder.name)]
    hierarchies += [find_hierarchy(source, base, study.text.encoding) for source in ladder.kept_out]
    return tuple(sorted({text for hierarchy in hierarchies for text in hierarchy.texts}))


def kept_hierarchies(root: Path) -> list[Hierarchy]:
    return list(map(read_hierarchy, HIERARCHIES.paths(root)))
