"""Train a dictionary, and leave it as an SAELens checkpoint."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from cognates.core.errors import InputError
from cognates.core.seeds import derive_seed
from cognates.core.training.trainer import Recipe, calibrate_threshold, sample_rows, train
from cognates.precompute.jobs.job import FLOPS, Work
from cognates.precompute.jobs.vectors import Vectors
from cognates.precompute.jobs.weights import Weights
from cognates.precompute.sources import sae_lens_format, sae_lens_training
from cognates.precompute.sources.sae_lens_format import WEIGHTS
from cognates.precompute.store.schemas import Rows

SPARSE = ("topk", "batchtopk")
_SAVED_AS = {"relu": "standard", "batchtopk": "jumprelu", "matryoshka": "jumprelu"}
_TRAINED_AS = {"relu": "standard", "matryoshka": "matryoshka_batchtopk"}


@dataclass(frozen=True, eq=False)
class Train(Weights):
    activations: Vectors
    recipe: Recipe
    seed: int

    @property
    def label(self) -> str:
        return f"Train {self.recipe.architecture} of width {self.width}, seed {self.seed}"

    @property
    def stem(self) -> str:
        return f"{self.recipe.architecture}-{self.width}-{self.activations.place}-seed{self.seed}"

    @property
    def seconds(self) -> float:
        product = 2 * self.recipe.steps * self.recipe.batch * self.width * self.dimension
        return (
            self.recipe.steps * self.recipe.batch / 1e5
            + product * (1.0 if self.recipe.architecture in SPARSE else 6) / FLOPS
        )

    @property
    def random_seed(self) -> int:
        """Two runs that shared an initialisation or a batch order would agree for the wrong reason."""
        return derive_seed(self.seed, self.recipe, *self.activations.origin)

    def run(self, work: Work) -> Iterable[Rows]:
        recipe, rows, seed = self.recipe, self.activations.rows(work), self.random_seed
        tensors: dict[str, Tensor]
        if recipe.architecture in SPARSE:
            found = train(rows, recipe, seed, work.device, work.advance)
            tensors = {
                "W_enc": found.encoder.T,
                "b_enc": found.encoder_bias,
                "W_dec": found.decoder,
                "b_dec": found.bias,
            }
        else:
            sae_lens_training.train(rows, recipe, seed, work.device, work.out, work.advance)
            tensors = {name: value.clone() for name, value in load_file(work.out / WEIGHTS, work.device).items()}
        if not all(value.isfinite().all() for value in tensors.values()):
            raise InputError("Training diverged. Lower learning_rate in the study file.")
        if recipe.architecture in ("batchtopk", "matryoshka"):
            centred = sample_rows(rows, seed, work.device) - tensors["b_dec"]
            threshold = calibrate_threshold(tensors["W_enc"].T, tensors["b_enc"], centred, recipe.k)
            tensors["threshold"] = torch.full((self.width,), threshold)
        sae_lens_format.write(work.out, self._config(), tensors)
        return ()

    def _config(self) -> dict[str, Any]:
        architecture = self.recipe.architecture
        return {
            "architecture": _SAVED_AS.get(architecture, architecture),
            **({"k": self.recipe.k} if architecture == "topk" else {}),
            "apply_b_dec_to_input": True,
            "normalize_activations": "none",
            "metadata": {
                **self.activations.metadata,
                "training_architecture": _TRAINED_AS.get(architecture, architecture),
                "seed": self.seed,
            },
        }


def training(rows: Vectors, recipe: Recipe, seed: int, stream: bool) -> Weights:
    return Train(recipe.width, rows.shape[1], rows, recipe, seed)
