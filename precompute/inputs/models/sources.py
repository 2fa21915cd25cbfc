"""Find a language model, or an adapter and its base model, without loading its weights."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from cognates.core.errors import InputError, first_line
from cognates.precompute.inputs.files import hub
from cognates.precompute.inputs.files.decoding import warn_once
from cognates.precompute.inputs.models import model_files, tokenizer_files
from cognates.precompute.inputs.models.adapters import adapter_settings
from cognates.precompute.inputs.models.borrowed_tokenizers import with_borrowed_tokenizer
from cognates.precompute.inputs.models.model_files import ADAPTER_CONFIG
from cognates.precompute.inputs.models.model_folders import CURE, folder_of, has_weights, resolve_base_name
from cognates.precompute.inputs.models.model_names import full_name, split_revision
from cognates.precompute.inputs.models.model_source import LOCAL, ModelSource
from cognates.precompute.inputs.models.remembered import remembered


def find_model(
    name: str, revision: str | None = None, download: bool = True, base: ModelSource | None = None
) -> ModelSource:
    """Find a model or an adapter, by its folder or hub name. A revision after @ comes before `revision`.

    Without `download`, only a hub model's config is fetched. `base` is a model that it may have been tuned from.
    """
    name, stated = split_revision(name)
    name = full_name(name)
    revision = None if Path(name).is_dir() else stated or revision
    own = folder_of(name, revision, download)
    if adapter := adapter_settings(own, name):
        source = _adapted(name, revision, own, adapter, download, base)
    else:
        source = _without_adapter(name, revision, own)
    if tokenizer_files.has_tokenizer(own):
        return replace(source, tokenizer_of=None, tokenizer_folder=own)
    if download or Path(name).is_dir():
        return with_borrowed_tokenizer(source, own, base)
    return replace(source, tokenizer_folder=None)


def find_two_models(first: str, second: str, download: bool = True) -> tuple[ModelSource, ModelSource]:
    """Find a model and its fine-tune, which may take from the first what its own folder lacks."""
    base = find_model(first, None, download)
    return base, find_model(second, None, download, base)


def _content(name: str, own: Path) -> str:
    return model_files.digest(model_files.identifying_files(own)) if Path(name).is_dir() else own.name


def _without_adapter(name: str, revision: str | None, own: Path) -> ModelSource:
    is_local = Path(name).is_dir()
    if model_files.has_two_saves(own):
        # A push deletes nothing, so on the hub either may be the newer.
        read = "The shards are read, as the later save" if is_local else "The file is read, as transformers does"
        warn_once(f"{name} has both a single file of weights and shards. {read}. Delete whichever is stale.")
    return replace(
        _from_config(name, revision, _content(name, own), own),
        weights=tuple(model_files.weight_files(own, shards_first=is_local)),
        commits={} if is_local else hub.commit_at(own, revision),
    )


def _base_of(name: str, own: Path, adapter: dict[str, Any], download: bool, offered: ModelSource | None) -> ModelSource:
    """Find the base model that an adapter names. The `offered` model is used if only its location differs."""
    named, revision = str(adapter.get("base_model_name_or_path") or ""), adapter.get("revision")
    found, offered = named and resolve_base_name(named, own), None if offered and offered.adapter else offered
    if offered and (not named or (offered.name == found and revision in (None, offered.revision))):
        return offered
    try:
        if not found:
            raise InputError("Its config names none.")
        if (folder_of(found, revision, download) / ADAPTER_CONFIG).is_file():
            raise InputError(f"{found} holds an adapter too. Merge that one first.")
        return find_model(found, revision, download)
    except InputError as error:
        if offered and Path(offered.name).name == Path(named).name:
            warn_once(f"{name} is an adapter for {named}, which is not at hand. It is applied to {offered.given}.")
            return offered
        cause = str(error).removesuffix(CURE).partition(" Give a folder")[0].strip()
        raise InputError(
            f"{name} is an adapter, and its base model cannot be used. {cause} Put the base model's folder or hub name "
            f"in its {ADAPTER_CONFIG}, as base_model_name_or_path."
        ) from error


def _adapted(
    name: str, revision: str | None, own: Path, adapter: dict[str, Any], download: bool, offered: ModelSource | None
) -> ModelSource:
    """As in transformers, a local adapter goes on the weights beside it, and any other on the model that it names."""
    is_local = Path(name).is_dir()
    if is_local and has_weights(own):
        warn_once(
            f"The adapter in {name} is applied to the weights beside it. If they already have it merged in, move the "
            "adapter's files away."
        )
        return replace(_without_adapter(name, revision, own), adapter=own)
    base = _base_of(name, own, adapter, download, offered)
    return replace(
        base,
        name=name,
        key_name=LOCAL if is_local else name,
        revision=revision,
        content=hashlib.sha256(f"{base.content} {_content(name, own)}".encode()).hexdigest(),
        adapter=own,
        commits=base.commits | ({} if is_local else hub.commit_at(own, revision)),
    )


def _shape(name: str, folder: Path) -> tuple[str, int, int, int]:
    """Return a model's type, blocks, dimension and most positions."""
    from transformers import AutoConfig

    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        layers, dimension = config.num_hidden_layers, config.hidden_size
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(
            f"The config.json of {name} is not that of a language model that transformers knows: "
            f"{first_line(error)} Check the file, or name another model."
        ) from error
    return config.model_type, layers, dimension, getattr(config, "max_position_embeddings", None) or 2048


def _from_config(name: str, revision: str | None, content: str, folder: Path) -> ModelSource:
    shape = remembered(lambda: _shape(name, folder), folder, "shape")
    return ModelSource(name, LOCAL if Path(name).is_absolute() else name, revision, content, folder, *shape)
