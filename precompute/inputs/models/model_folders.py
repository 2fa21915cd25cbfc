"""Find the folder of a model's or an adapter's files, on this machine or on the hub."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from cognates.core.errors import InputError
from cognates.precompute.inputs.files import hub
from cognates.precompute.inputs.models import model_files, tokenizer_files
from cognates.precompute.inputs.models.model_files import ADAPTER_CONFIG, CONFIG, GENERATION_CONFIG
from cognates.precompute.inputs.models.model_names import full_name

HUB_NAME = r"\w[\w.-]*(/[\w.-]+)?"
CURE = "Check the name and the connection, or give a local model folder with --model."
_SMALL_FILES = [CONFIG, GENERATION_CONFIG, ADAPTER_CONFIG, *model_files.ADAPTER_WEIGHTS, *tokenizer_files.HUB_FILES]
_WEIGHTS = (["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])


def _has_config(folder: Path) -> bool:
    return (folder / CONFIG).is_file() or (folder / ADAPTER_CONFIG).is_file()


def has_weights(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and bool(model_files.weight_files(folder))


def _is_complete(folder: Path) -> bool:
    return bool(model_files.adapter_files(folder)) if (folder / ADAPTER_CONFIG).is_file() else has_weights(folder)


def folder_of(name: str, revision: str | None, download: bool) -> Path:
    if Path(name).is_dir():
        if _is_complete(folder := Path(name)):
            return folder
        if (folder / ADAPTER_CONFIG).is_file():
            raise InputError(f"{name} has {ADAPTER_CONFIG} but not the adapter's weights. Add them, or remove it.")
        raise InputError(
            f"{name} is not a model folder. It needs config.json and all the weights, as transformers' "
            "save_pretrained writes them, or an adapter as peft's does."
        )
    if not re.fullmatch(HUB_NAME, name):
        raise InputError(f"The model folder {name} does not exist. Give a folder or a hub name with --model.")
    if download:
        return hub.fetch(name, revision, _WEIGHTS, _is_complete, CURE, _SMALL_FILES, can_wait=True)
    with suppress(InputError):
        if revision:
            return hub.fetch(name, revision, [], _has_config, CURE, [CONFIG, ADAPTER_CONFIG], whole=False)
    # Another revision's shape is enough for an estimate.
    return hub.fetch(name, None, [], _has_config, CURE, [CONFIG, ADAPTER_CONFIG], whole=False)


def download_weights(folder: Path) -> tuple[Path, ...]:
    hub.finish(folder, _WEIGHTS, has_weights, CURE)
    return tuple(model_files.weight_files(folder, shards_first=False))


def resolve_base_name(named: str, own: Path) -> str:
    """Resolve a base model's name. A relative path is from where training ran, which is often above the output."""
    places = (place / Path(named).expanduser() for place in (*own.parents, Path()))
    return full_name(str(next((place for place in places if place != own and _has_config(place)), named)))
