"""How transformer-lens's processing of a model's weights changes the activations that an SAE was trained on."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from cognates.core.dictionaries.dictionary import Dictionary
from cognates.core.errors import InputError
from cognates.precompute.inputs.models.hooks import Hook, is_centrable
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.saes.weight_files import WeightFile

_LAYER_NORM = r"gpt-?2|pythia|gpt-?neo|gpt-?j|tiny-?stories|\bopt-|bloom|phi-[12]|stanford|[gs][eo]lu-\d|attn-only"
_RMS_NORM = r"gemma|llama|mi[sx]tral|qwen|smollm|phi-[34]|\byi-"
_VALUE_PROJECTIONS = ("v_proj", "attention.v_proj", "c_attn", "query_key_value")
_ATTENTION_NORMS = ("ln_1", "input_layernorm", "self_attn_layer_norm")


def has_layer_norm(dictionary: Dictionary, file: WeightFile) -> bool | None:
    """Tell whether a checkpoint's model has LayerNorm, and not RMSNorm. None if the model cannot be found.

    The model's config decides. A hub name of a well-known family is enough, so that those are read offline.
    """
    for model in dict.fromkeys(filter(None, (file.record.model(dictionary.model), dictionary.model))):
        family = re.search(f"{_RMS_NORM}|(?P<layer_norm>{_LAYER_NORM})", model.rpartition("/")[2].lower())
        if not family or Path(model).expanduser().is_dir():
            with suppress(InputError):
                return not hasattr(find_model(model, download=False).anatomy.config, "rms_norm_eps")
        if family:
            return bool(family["layer_norm"])
    return None


def reads_heads(dictionary: Dictionary) -> bool:
    return "hook_z" in (dictionary.hook or "")


def centred_by_default(dictionary: Dictionary, file: WeightFile, trainer: str) -> Dictionary:
    """Centre an SAE whose `trainer` loaded its model with transformer-lens's default processing."""
    # A layer norm in the SAE takes the mean away in any case.
    if "centred" in file.record.given or not is_centrable(dictionary.hook) or dictionary.normalisation == "layer_norm":
        return dictionary
    centred = has_layer_norm(dictionary, file)
    if centred is None:
        file.note(
            f"{file.path} comes from {trainer}, which centred the activations of models with LayerNorm, and its model "
            "cannot be found. Name that with --model, or add ::centred=true or ::centred=false to the name."
        )
    elif centred:
        file.record.adjust(f"{file.path} is read as centred, since {trainer} centred the model's activations.")
    return replace(dictionary, centred=bool(centred))


def as_hooked_transformer(dictionary: Dictionary, file: WeightFile, after_rms_gain: bool = False) -> Dictionary:
    """Move a hook that HookedTransformer, with its norms unfolded, puts after the gain.

    It does that with a LayerNorm's `hook_normalized`. One fork did it with an RMSNorm's too.
    """
    hook = dictionary.hook or ""
    if "hook" in file.record.given or not hook.endswith("ln2.hook_normalized"):
        return dictionary
    if not (after_rms_gain or has_layer_norm(dictionary, file)):
        return dictionary
    moved = hook.replace("ln2.hook_normalized", "mlp.hook_in")
    file.note(f"{file.path} is read at {moved}, since its library's {hook} came after the norm's gain.")
    file.record.keyed_as["hook"] = hook
    return replace(dictionary, hook=moved)


def _model_tensor(model: ModelSource, path: str) -> Tensor:
    for shard in (file for file in model.weight_files() if file.suffix == ".safetensors"):
        with safe_open(shard, "pt") as tensors:
            if names := [name for name in tensors.keys() if f".{name}".endswith(f".{path}")]:  # noqa: SIM118
                return tensors.get_tensor(min(names, key=len)).float()
    raise InputError(f"{model.name} has no {path} in safetensors. Name a copy that has with --model.")


def _value_bias(model: ModelSource, layer: int, folds_norm: bool) -> Tensor | None:
    """Return the constant in a block's values, [heads * head size], or None if they have none."""
    anatomy = model.anatomy
    block, parameters = anatomy.block(layer), dict(anatomy.body.named_parameters())
    weights = (f"{block.attention}.{name}.weight" for name in _VALUE_PROJECTIONS)
    norm_biases = (f"{block.path}.{name}.bias" for name in _ATTENTION_NORMS if folds_norm)
    weight, norm_bias = (next(filter(parameters.__contains__, paths), None) for paths in (weights, norm_biases))
    if weight is None:
        raise InputError(f"Cognates cannot find the value biases of {model.name}, which this SAE was trained without.")
    bias = weight.removesuffix("weight") + "bias"
    if bias not in parameters and not norm_bias:
        return None
    model = find_model(model.name, model.revision)
    constant = _model_tensor(model, bias) if bias in parameters else torch.zeros(())
    if norm_bias:
        matrix = _model_tensor(model, weight)
        constant = constant + _model_tensor(model, norm_bias) @ (matrix if "c_attn" in weight else matrix.T)
    heads = anatomy.config.num_attention_heads
    if "c_attn" in weight:  # queries, keys and values, one after another
        return constant.chunk(3)[2]
    if "query_key_value" in weight:  # the same within each head
        return constant.view(heads, 3, -1)[:, 2].flatten()
    shared = constant.view(getattr(anatomy.config, "num_key_value_heads", heads), -1)
    return shared.repeat_interleave(heads // len(shared), 0).flatten()


def with_value_biases(dictionary: Dictionary, file: WeightFile, folds_norm: bool) -> Dictionary:
    """Shift an attention SAE that was trained after `fold_value_biases` took a constant out of `hook_z`."""
    if not (name := file.record.model(dictionary.model)):
        raise InputError(f"{file.path} was trained without its model's value biases. Name the model with --model.")
    model, hook = find_model(name, dictionary.revision, download=False), Hook.parse(dictionary.hook or "")
    if model.dimension_at(hook) != dictionary.dimension:
        raise InputError(f"{file.path} does not fit {hook.name} of {model.name}. Name its model with --model.")
    # Attention's weights sum to one, so a constant in the values is the same constant in z.
    if (shift := _value_bias(model, hook.layer, folds_norm)) is None:
        return dictionary
    if dictionary.normalisation != "none":
        raise file.config.unsupported("both folded value biases and a norm on each token", "Use an SAE without one.")
    file.record.adjust(f"{file.path} was trained with fold_value_biases, so it takes them from {model.name}.")
    return replace(dictionary, input_bias=dictionary.input_bias + shift, decoder_bias=dictionary.decoder_bias + shift)
