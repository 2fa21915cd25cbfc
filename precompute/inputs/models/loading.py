"""Load a model's weights and tokenizer into transformers' own classes."""

import copy
import logging
import warnings
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from cognates.core.errors import InputError, first_line
from cognates.precompute.inputs.models import adapters
from cognates.precompute.inputs.models.half_precision import compute_in_float32
from cognates.precompute.inputs.models.layers import multiply_quickly
from cognates.precompute.inputs.models.model_files import GENERATION_CONFIG, has_two_saves
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.sizes import place
from cognates.precompute.inputs.models.tokenizer_files import read_tokenizer


def load_tokenizer(source: ModelSource) -> Any:
    return read_tokenizer(source.tokenizer_folder or source.folder, source.name)


def _read_weights(source: ModelSource, narrow: bool) -> dict[str, Tensor]:
    from transformers.modeling_utils import load_state_dict

    weights = {}
    for path in source.weight_files():
        if narrow and path.suffix == ".safetensors":
            with safe_open(path, "pt", backend="pread") as file:
                for name in file.offset_keys():
                    weights[name] = file.get_tensor(name).to(getattr(torch, source.dtype))
        else:
            weights |= load_state_dict(path)
    return weights


def _loader(source: ModelSource, device: str) -> tuple[Any, dict[str, Any]]:
    """Return a model's class and the arguments for `from_pretrained`: its folder, or else its state dict.

    Given a folder, transformers would apply an adapter that lies there, and prefer a stale file to shards. It also maps
    the files whole, so a model that was saved in float32 would take three times its size to load in 16 bits.
    """
    from transformers import AutoModelForCausalLM, GenerationConfig

    narrow = device == "cpu" and source.anatomy.saved_as == torch.float32 and source.dtype.endswith("16")
    if not (narrow or source.adapter == source.folder or has_two_saves(source.folder)):
        return AutoModelForCausalLM, {"pretrained_model_name_or_path": source.folder}
    empty = source.anatomy.network
    given = {"pretrained_model_name_or_path": None, "state_dict": _read_weights(source, narrow)}
    if (source.folder / GENERATION_CONFIG).exists():
        given["generation_config"] = GenerationConfig.from_pretrained(source.folder)
    return type(empty), given | {"config": copy.deepcopy(empty.config)}


@torch.no_grad()
def _resize(network: Any, rows: int) -> None:
    """Set the size of the vocabulary. A new token gets the mean embedding, from which a fine-tune starts it too."""
    if rows != (before := len(network.get_input_embeddings().weight)):
        network.resize_token_embeddings(rows, mean_resizing=False)
        for end in (network.get_input_embeddings(), network.get_output_embeddings()):
            end.weight[before:] = end.weight[:before].mean(0, dtype=torch.float32)


def _apply_fine_tune(network: Any, source: ModelSource, tokens: int) -> None:
    """Apply a model's adapter, and resize its embeddings for an adapter's or a borrowed tokenizer of `tokens`."""
    from transformers import GenerationConfig

    rows = len(network.get_input_embeddings().weight)
    saved = adapters.embedding_rows(network, source.adapter) if source.adapter else None
    if saved and source.tokenizer_folder != source.adapter and (tokens <= rows < saved or rows < saved < tokens):
        raise InputError(
            f"The adapter {source.name} has {saved:,} embeddings, and would be read with a tokenizer of {tokens:,} "
            "tokens. Save its own tokenizer into its folder, or merge it and save the merged model."
        )
    _resize(network, saved or max(rows, tokens))
    if source.adapter:
        try:
            adapters.apply_adapter(network, source.adapter)
        except Exception as error:  # peft raises many kinds
            raise InputError(
                f"peft cannot apply the adapter in {source.name}: {first_line(error)[:400]} Check that it is whole, "
                "and that its config names the model that it was trained on."
            ) from error
        if (source.adapter / GENERATION_CONFIG).exists():
            network.generation_config = GenerationConfig.from_pretrained(source.adapter)


def load_network(source: ModelSource, device: str) -> Any:
    """Return transformers' causal language model, on a device or spread over several, after checking that it fits."""
    import transformers

    transformers.logging.disable_progress_bar()
    placement = place(source, device)
    source.weight_files()
    if "max_memory" in placement:
        logging.getLogger("cognates").warning(f"{source.name} is spread over {len(placement['max_memory'])} GPUs.")
    try:
        with warnings.catch_warnings(action="ignore"):
            loader, files = _loader(source, device)
            network, report = loader.from_pretrained(
                **files,
                dtype=getattr(torch, source.dtype),
                attn_implementation="eager",  # the only kind that applies every model's soft cap and sinks
                experts_implementation="eager",  # which widens only the experts that it uses
                trust_remote_code=False,
                output_loading_info=True,
                **placement,
            )
    except Exception as error:  # a damaged file and an unknown architecture raise many kinds
        raise InputError(
            f"transformers cannot load {source.name}: {first_line(error)} Check that the download is whole."
        ) from error
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise InputError(
            f"The files of {source.name} lack {len(missing)} of its weights, such as {missing[0]}. "
            "Save or download the whole model, with its language-modelling head."
        )
    if source.adapter or source.tokenizer_of:
        with warnings.catch_warnings(action="ignore"):
            _apply_fine_tune(network, source, len(load_tokenizer(source)))
    compute_in_float32(network.eval().requires_grad_(False))
    if source.adapter:
        adapters.flatten_head(network)
    return multiply_quickly(network)
