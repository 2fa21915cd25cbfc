"""Train a witness: a TopK dictionary with the width and sparsity of an SAE that has no other to be compared with."""

from dataclasses import replace

from cognates.core.seeds import derive_seed
from cognates.core.training.recipe import Recipe
from cognates.precompute.engine.job import Work
from cognates.precompute.jobs.data.index import Index
from cognates.precompute.jobs.dictionaries.train import Train
from cognates.precompute.jobs.vectors import Vectors

# docs/evidence.md has what these confirm of the bundled seeds.
TOKENS_A_FEATURE, FEWEST_TOKENS, MOST_TOKENS = 128, 1 << 18, 1 << 21
PASSES, BATCH, LEARNING_RATE = 4, 1024, 4e-3


def default_tokens(width: int) -> int:
    return min(max(TOKENS_A_FEATURE * width, FEWEST_TOKENS), MOST_TOKENS)


class TrainWitness(Train):
    sparse_as: Index | None = None  # that of an SAE without a k, whose L0 then takes the place of the recipe's k

    @staticmethod
    def of(sae: Index, k: int | None, rows: Vectors, tokens: int) -> "TrainWitness":
        """Plan training on `tokens` of the rows. If there are fewer, it passes over them more often."""
        width, steps = sae.weights.width, -(-PASSES * tokens // BATCH)
        recipe = Recipe("topk", width, k or 1, steps, BATCH, LEARNING_RATE)
        return TrainWitness(width, sae.weights.dimension, rows, recipe, 0, None if k else sae)

    @property
    def label(self) -> str:
        return f"Train a witness of width {self.width}"

    @property
    def random_seed(self) -> int:
        return derive_seed(super().random_seed, "witness")  # in case a study trained the SAE with the same settings

    def run(self, work: Work) -> None:
        if self.sparse_as is None:
            return super().run(work)
        codes = self.sparse_as.load(work)
        recipe = replace(self.recipe, k=max(1, round(codes.nnz / codes.shape[0])))
        return replace(self, recipe=recipe, sparse_as=None).run(work)
