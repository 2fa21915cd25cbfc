"""Cache the model's stream at a hook, one row for each counted token."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cognates.core.causal.model import Site
from cognates.core.errors import InputError
from cognates.precompute.jobs.job import FLOPS, Job, Work
from cognates.precompute.jobs.tokens import Tokens
from cognates.precompute.sources.hooks import Hook
from cognates.precompute.sources.language_model import LanguageModel, load_model
from cognates.precompute.sources.passages import TRAIN
from cognates.precompute.store.schemas import Rows

BATCH_TOKENS = 1024


@dataclass(frozen=True, eq=False)
class Activations(Job):
    area = "activations"

    tokens: Tokens
    hook: Hook

    @property
    def label(self) -> str:
        return f"Run the model on the {self.tokens.part} text, to {self.hook.name}"

    @property
    def _dtype(self) -> np.dtype:
        # Evaluation rows stay exact, so that stored activations are those that the live test finds.
        return np.dtype(np.float16 if self.tokens.part == TRAIN else np.float32)

    def block_seconds(self, blocks: int) -> float:
        """For one token through this many blocks."""
        return 24 * self.tokens.model.dimension**2 * blocks / FLOPS

    @property
    def intervention_seconds(self) -> float:
        return self.block_seconds(self.tokens.model.layers - self.hook.blocks_before) + 2e-5

    @property
    def seconds(self) -> float:
        return self.tokens.count * self.block_seconds(self.hook.layer + 1)

    @property
    def bytes(self) -> int:
        return self.tokens.count * self.tokens.model.dimension * self._dtype.itemsize

    def rows(self, work: Work) -> np.ndarray:
        return np.load(work.folder(self) / "rows.npy", mmap_mode="r")

    def model(self, work: Work) -> LanguageModel:
        return load_model(self.tokens.model, work.device)

    def site(self, work: Work) -> Site:
        return self.model(work).site(self.hook, self.tokens.context)

    def run(self, work: Work) -> Iterable[Rows]:
        model, (tokens, places) = self.model(work), self.tokens.shard(work)
        length = tokens.shape[1]
        size = max(1, BATCH_TOKENS // length)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (len(places), model.source.dimension)}
        # Written, not mapped: a full disk is then an error instead of a crash.
        with (work.out / "rows.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, len(tokens), size):
                low, high = np.searchsorted(places, [start * length, (start + size) * length])
                stream = model.stream(tokens[start : start + size], self.hook).flatten(0, 1)
                with np.errstate(over="ignore"):
                    block = stream[places[low:high] - start * length].cpu().numpy().astype(self._dtype)
                if not np.isfinite(block).all():
                    raise InputError(
                        f"{model.source.name} gives activations at {self.hook.name} that are not finite in "
                        f"{self._dtype}. Check the model's weights, or use an earlier layer."
                    )
                file.write(block.tobytes())
                work.advance(high / len(places))
        return ()
