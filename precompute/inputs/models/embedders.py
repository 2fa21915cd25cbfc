"""Text-embedding models that run here, through sentence-transformers."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from cognates.core.devices import batch_multiplier, fast_dtype
from cognates.core.errors import InputError, first_line
from cognates.precompute.inputs.files import hub
from cognates.precompute.inputs.files.hashing import digest_files
from cognates.precompute.inputs.models.layers import multiply_quickly
from cognates.precompute.inputs.models.model_files import weight_files
from cognates.precompute.inputs.models.model_names import split_revision
from cognates.precompute.inputs.models.model_source import LOCAL

PRICED_TOKENS = 20
BATCH = 64
_SMALL_FILES = ["*.json", "vocab.txt", "merges.txt", "*.model"]
_WEIGHTS = (["model*.safetensors", "*Dense/*.safetensors"], ["pytorch_model*.bin", "*Dense/*.bin"])
_CURE = "Check the name and the connection, or give a local folder as the ladder's embedder."
# Models that were trained with a prefix, and whose files do not say so.
_PREFIXES = {r"\be5-(small|base|large)": "query: ", r"nomic-embed": "clustering: "}


@dataclass(frozen=True)
class LocalEmbedder:
    keyed_as: ClassVar = {"key_name": "name"}

    name: str = field(compare=False)  # a hub name with any @revision, or a folder's absolute path
    key_name: str  # the hub name, or LOCAL, so that moving a folder changes no key
    content: str  # the hub's commit, or a hash of the folder
    prefix: str | None  # None leaves it to the model's own default prompt
    folder: Path = field(compare=False)
    dimension: int = field(compare=False)
    seconds: float = field(compare=False)  # for a text of PRICED_TOKENS, on two cores

    @property
    def commits(self) -> dict[str, str]:
        return {} if Path(self.name).is_absolute() else {self.name: self.content}

    def weight_files(self) -> tuple[Path, ...]:
        """Return the files of its weights, and download them if planning left that for later."""
        hub.finish(self.folder, _WEIGHTS, _is_complete, _CURE)
        return tuple(weight_files(self.folder))

    def _loaded(self, device: str) -> Any:
        self.weight_files()
        return _load(self.folder, device)

    def embed(self, texts: Sequence[str], device: str, quick: bool = False) -> np.ndarray:
        """Embed texts as [texts, dimension]. With `quick`, products may be rounded to bfloat16 where that is faster."""
        model = self._loaded(device)
        # Batched by their length in tokens: the library goes by characters, and so pads more.
        order = np.argsort([len(ids) for ids in model.tokenizer(list(texts), truncation=True).input_ids], kind="stable")
        size = BATCH * batch_multiplier(device) * (4 if max(map(len, texts)) < 100 else 1)
        batches = ([texts[n] for n in order[start : start + size]] for start in range(0, len(texts), size))
        # Weights that were saved in 16 bits are rounded already, and the CPU cannot mix two such types.
        rounded = quick and fast_dtype(device) == torch.bfloat16 and model.dtype == torch.float32
        with torch.autocast(torch.device(device).type, torch.bfloat16) if rounded else nullcontext():
            found = [
                model.encode(batch, prompt=self.prefix, batch_size=size, show_progress_bar=False) for batch in batches
            ]
        return np.concatenate(found)[np.argsort(order)]

    def count_tokens(self, texts: Sequence[str], device: str) -> tuple[list[int], int]:
        """Return each text's length with its prefix, and the most tokens that the model reads."""
        model = self._loaded(device)
        encoded = model.tokenizer([f"{self.prefix or ''}{text}" for text in texts], verbose=False)
        return [len(ids) for ids in encoded.input_ids], model.max_seq_length


@lru_cache(maxsize=1)
def _load(folder: Path, device: str) -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        return multiply_quickly(SentenceTransformer(str(folder), device=device, trust_remote_code=False))
    except Exception as error:  # a damaged file and an unknown module raise many kinds
        raise InputError(
            f"sentence-transformers cannot load {folder}: {first_line(error)} Check that it is whole."
        ) from error


def _has_config(folder: Path) -> bool:
    return (folder / "config.json").exists()


def _is_complete(folder: Path) -> bool:
    return bool(weight_files(folder)) and _has_config(folder)


def embeds_texts(found: LocalEmbedder) -> bool:
    """Tell an embedding model from a language model, whose files look alike."""
    kinds = " ".join(map(str, json.loads((found.folder / "config.json").read_bytes()).get("architectures") or ()))
    is_encoder = bool(kinds) and not re.search("CausalLM|LMHead|ConditionalGeneration", kinds)
    return is_encoder or (found.folder / "modules.json").exists()


def find_embedder(name: str, prefix: str | None, download: bool = True) -> LocalEmbedder:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not _is_complete(folder):
            raise InputError(f"{name} is not an embedding model's folder: it needs config.json and the weights.")
        patterns = [*_SMALL_FILES, "*.safetensors", "*.bin"]
        content = digest_files(sorted({path for pattern in patterns for path in folder.rglob(pattern)}))
        name, key_name = str(folder.resolve()), LOCAL
    else:
        if download:
            folder = hub.fetch(*split_revision(name), _WEIGHTS, _is_complete, _CURE, _SMALL_FILES, can_wait=True)
        else:
            folder = hub.fetch(*split_revision(name), [], _has_config, _CURE, ["*.json"], whole=False)
        content, key_name = folder.name, name
    try:
        config = json.loads((folder / "config.json").read_bytes())
        hidden = config.get("hidden_size") or config["dim" if "dim" in config else "d_model"]
        dense = [json.loads(path.read_bytes())["out_features"] for path in sorted(folder.glob("*Dense/config.json"))]
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(
            f"The config.json of {name} gives no hidden size. Check the file, or name another model."
        ) from error
    if prefix is None:
        known_as = f"{name} {config.get('_name_or_path', '')}".lower()
        prefix = next((text for pattern, text in _PREFIXES.items() if re.search(pattern, known_as)), None)
    seconds = PRICED_TOKENS * 24 * hidden**2 * config.get("num_hidden_layers", 12) / 1e11
    return LocalEmbedder(name, key_name, content, prefix, folder, [hidden, *dense][-1], seconds)
