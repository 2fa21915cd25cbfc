"""SAELens checkpoints, read and written without importing sae-lens, which takes seconds."""

import json
from pathlib import Path
from typing import Any, get_args

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from cognates.core.dictionary import Dictionary, Normalisation
from cognates.core.errors import InputError

CONFIG, WEIGHTS = "cfg.json", "sae_weights.safetensors"
_TENSORS = {
    "standard": ("b_enc",),
    "topk": ("b_enc",),
    "jumprelu": ("b_enc", "threshold"),
    "gated": ("b_gate", "b_mag", "r_mag"),
}
_OUR_NAMES = {"standard": "relu", "matryoshka_batchtopk": "matryoshka"}
_OLD_KEYS = {"hook_point": "hook_name", "activation_fn_str": "activation_fn"}
# sae-lens folds these into the weights when training ends, and ignores them afterwards.
_FOLDED = (None, False, True, "expected_average_only_in", "covariance_whitening")


def write(folder: Path, config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """`config` holds the architecture, its settings and the metadata; the sizes are read off."""
    width, dimension = tensors["W_dec"].shape
    # Without a version, sae-lens would read the config as the format before 6.0.
    metadata = {"sae_lens_version": "6.0.0", **config["metadata"]}
    config = {"d_in": dimension, "d_sae": width, "dtype": "float32", **config, "device": "cpu", "metadata": metadata}
    (folder / CONFIG).write_text(json.dumps(config, indent=1))
    save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, folder / WEIGHTS)


def _read_config(path: Path) -> dict[str, Any]:
    """Old and new configs as one flat mapping."""
    try:
        stored = json.loads(path.read_bytes())
        config = {_OLD_KEYS.get(key, key): value for key, value in stored.items()} | (stored.get("metadata") or {})
        if config.get("activation_fn") == "topk":
            config |= {"architecture": "topk", "k": (config.get("activation_fn_kwargs") or {}).get("k")}
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is not an SAELens config: {error}. Save or copy the SAE again.") from error
    texts = ("architecture", "training_architecture", "model_name", "hook_name")
    kinds = dict.fromkeys(texts, str) | dict.fromkeys(("k", "context_size", "seed"), int)
    for key, kind in (kinds | {"model_from_pretrained_kwargs": dict}).items():
        if not isinstance(config.get(key), kind | None):
            raise InputError(f"{path} has {key} = {config[key]!r}, which is no {kind.__name__}. Correct it.")
    return config


def _read_tensors(path: Path, names: tuple[str, ...], config: dict[str, Any]) -> dict[str, Tensor]:
    try:
        tensors = {name: tensor.float() for name, tensor in load_file(path).items()}
    except SafetensorError as error:
        with path.open("rb") as file:
            if file.read(24).startswith(b"version https://git-lfs"):
                raise InputError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`.") from error
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or download it again.") from error
    m, d = config.get("d_sae"), config.get("d_in")
    if m is None and "W_dec" in tensors:  # older configs give an expansion factor instead
        m = len(tensors["W_dec"])
    shapes = {"W_enc": (d, m), "W_dec": (m, d), "b_dec": (d,)} | dict.fromkeys(names, (m,))
    shapes |= {name: (m,) for name in ("scaling_factor", "finetuning_scaling_factor") if name in tensors}
    for name, shape in shapes.items():
        found = tuple(tensors[name].shape) if name in tensors else "no such tensor"
        if found != shape:
            raise InputError(
                f"{path} disagrees with its {CONFIG}, which needs {name} of shape {shape}: found {found}. "
                "Check that both files come from the same SAE."
            )
        if not tensors[name].isfinite().all():
            raise InputError(
                f"{path} has NaN or infinite values in {name}. Use a checkpoint from before training diverged."
            )
    if unknown := sorted(tensors.keys() - shapes.keys()):
        raise InputError(
            f"{path} holds {', '.join(unknown)}, which the architecture in its {CONFIG} does not have. "
            "Correct the architecture, or save a training checkpoint with save_inference_model."
        )
    return tensors


def read(folder: Path) -> Dictionary:
    config = _read_config(folder / CONFIG)
    architecture = config.get("architecture") or "standard"
    normalisation: Any = config.get("normalize_activations")
    normalisation = "none" if normalisation in _FOLDED else normalisation
    for what, value, known in (
        ("architecture", architecture, tuple(_TENSORS)),
        ("activation function", config.get("activation_fn") or "relu", ("relu", "topk")),
        ("normalisation", normalisation, get_args(Normalisation)),
    ):
        if value not in known:
            raise InputError(
                f"{folder / CONFIG} has the {what} '{value}', which Cognates does not support. "
                f"Use an SAE with one of: {', '.join(known)}."
            )
    tensors = _read_tensors(folder / WEIGHTS, _TENSORS[architecture], config)
    width = len(tensors["W_dec"])
    k = config.get("k") if architecture == "topk" else None
    if architecture == "topk" and not (k and 0 < k <= width):
        raise InputError(f"{folder / CONFIG} is TopK with k = {k}. Set k between 1 and its width, {width}.")

    norms = tensors["W_dec"].norm(dim=1)
    encoder, bias = tensors["W_enc"].T.contiguous(), tensors.get("b_enc", tensors.get("b_gate"))
    assert bias is not None
    gain = norms * tensors.get("scaling_factor", tensors.get("finetuning_scaling_factor", 1))
    offset = torch.zeros(width)
    if architecture == "topk" and config.get("rescale_acts_by_decoder_norm"):
        encoder, bias, gain = encoder * norms[:, None], bias * norms, (norms > 0).float()
    if architecture == "gated":
        magnitude = tensors["r_mag"].exp()
        gain, offset = gain * magnitude, gain * (tensors["b_mag"] - magnitude * bias)
    loading = config.get("model_from_pretrained_kwargs") or {}
    trained_as = config.get("training_architecture") or architecture
    return Dictionary(
        directions=tensors["W_dec"] / norms.clamp(min=1e-30)[:, None],
        encoder=encoder,
        encoder_bias=bias,
        input_bias=tensors["b_dec"] * bool(config.get("apply_b_dec_to_input", True)),
        decoder_bias=tensors["b_dec"],
        threshold=tensors.get("threshold", torch.zeros(width)),
        gain=gain,
        offset=offset,
        k=k,
        normalisation=normalisation,
        architecture=_OUR_NAMES.get(trained_as, trained_as),
        model=config.get("model_name"),
        revision=loading.get("revision") or _checkpoint_revision(loading),
        hook=config.get("hook_name"),
        prepend_bos=config.get("prepend_bos") is not False,
        centred=bool(loading.get("center_writing_weights")),
        context=config.get("context_size"),
        seed=config.get("seed"),
    )


def _checkpoint_revision(loading: dict[str, Any]) -> str | None:
    """transformer-lens names a Pythia checkpoint by its step."""
    return None if loading.get("checkpoint_value") is None else f"step{loading['checkpoint_value']}"
