"""A dictionary in the study's folder, and the copying of a user's into it."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cognates.core.dictionary import Dictionary
from cognates.precompute.jobs.job import Job, Work
from cognates.precompute.sources import sae_lens_format
from cognates.precompute.sources.sae_lens_format import CONFIG, WEIGHTS
from cognates.precompute.store.schemas import Rows


@dataclass(frozen=True, eq=False)
class Weights(Job):
    area = "dictionaries"

    width: int
    dimension: int

    @property
    def bytes(self) -> int:
        return 8 * self.width * self.dimension

    def load(self, work: Work) -> Dictionary:
        return sae_lens_format.read(work.folder(self))


@dataclass(frozen=True, eq=False)
class Copy(Weights):
    """A user's checkpoint, copied so that the study can be moved."""

    content: str
    path: Path = field(compare=False)

    @property
    def label(self) -> str:
        return f"Copy {self.path.name}"

    def run(self, work: Work) -> Iterable[Rows]:
        for name in (CONFIG, WEIGHTS):
            shutil.copyfile(self.path / name, work.out / name)
        return ()
