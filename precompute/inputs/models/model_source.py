"""A language model that has been found: its identity, its shape and its hooks, without its weights."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import ClassVar

import torch

from cognates.core.errors import InputError
from cognates.precompute.inputs.files import hub
from cognates.precompute.inputs.models import model_files
from cognates.precompute.inputs.models.anatomy import Anatomy
from cognates.precompute.inputs.models.hooks import Hook
from cognates.precompute.inputs.models.model_folders import download_weights
from cognates.precompute.inputs.models.remembered import remembered

LOCAL = "local"


@dataclass(frozen=True)
class ModelSource:
    keyed_as: ClassVar = {"key_name": "name"}

    name: str = field(compare=False)  # a hub name, or a folder's absolute path
    key_name: str  # the hub name, or LOCAL, so that moving a folder changes no key
    revision: str | None
    content: str  # the hub's commit, or a hash of the folder, and for an adapter that of its base model too
    folder: Path = field(compare=False)  # of the config and the weights, which for an adapter are its base model's
    kind: str = field(compare=False)  # transformers' model type
    layers: int = field(compare=False)
    dimension: int = field(compare=False)
    longest: int = field(compare=False)  # positions
    dtype: str = "float32"  # in which the weights are held; see half_precision.py
    tokenizer_of: str | None = None  # a hash of the tokenizer, if it is borrowed from another model
    tokenizer_folder: Path | None = field(default=None, compare=False)  # None if a dry run has not fetched it
    weights: tuple[Path, ...] = field(default=(), compare=False)  # empty until they are downloaded
    adapter: Path | None = field(default=None, compare=False)  # its folder
    commits: dict[str, str] = field(default_factory=dict, compare=False)  # of all that it takes from the hub

    @property
    def given(self) -> str:
        """The name as a user would type it, with any revision."""
        return hub.with_revision(self.name, self.revision)

    def weight_files(self) -> tuple[Path, ...]:
        """Return the files of its weights, and download them if planning left that for later."""
        return self.weights or download_weights(self.folder)

    def with_tokenizer_at(self, folder: Path) -> ModelSource:
        digest = model_files.digest(
            model_files.matching(folder, ["tokenizer*.json", "vocab.json", "added_tokens.json"])
        )
        return replace(self, tokenizer_of=digest, tokenizer_folder=folder)

    @property
    def anatomy(self) -> Anatomy:
        """The model's modules, without their weights."""
        return _anatomy(self.name, self.folder, self.content)

    def check_layer(self, hook: Hook) -> None:
        if hook.layer >= self.layers:
            raise InputError(
                f"{self.name} has no {hook.name}: its blocks are numbered 0 to {self.layers - 1}. "
                "Name a hook in one of them."
            )

    def resolve(self, hook: Hook) -> Hook:
        """Return the canonical name of a hook's tensor in this model, or raise InputError if the model lacks it.

        Where several hooks are one tensor, that is the name of the stream or of what is added to it.
        """
        self.check_layer(hook.canonical)
        if hook.between_blocks:
            return hook.canonical
        return Hook(*remembered(lambda: astuple(self.anatomy.resolve(hook)), self.folder, "name", hook))

    def hooks_in(self, layer: int) -> list[Hook]:
        """Return one hook for each tensor of a block, its input included."""
        return list(dict.fromkeys(self.resolve(Hook(layer, kind)) for kind in self.anatomy.taps(layer)))

    def dimension_at(self, hook: Hook) -> int:
        """Return the length of the vectors at a hook."""
        hook = self.resolve(hook)
        if hook.between_blocks:
            return self.dimension
        return remembered(lambda: self.anatomy.dimension_at(hook), self.folder, "dimension", hook)

    @property
    def has_fast_path(self) -> bool:
        """Whether edits are expected to take the fast path. A loaded model checks that they can."""
        return self.anatomy.has_fast_path


@cache
def _anatomy(name: str, folder: Path, content: str) -> Anatomy:
    import transformers

    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    saved_as = config.dtype
    try:
        with torch.device("meta"):
            network = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except ValueError as error:
        raise InputError(
            f"{name} is a '{config.model_type}' model, which transformers cannot run as a causal language model. "
            "Name another model."
        ) from error
    return Anatomy(name, network, saved_as)
