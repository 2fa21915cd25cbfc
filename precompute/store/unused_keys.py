"""Refuse a key or an option that would have no effect, since its user believes that it has one.

This is no part of `Study`: a stored study spells out every key, and must always open.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cognates.core.errors import InputError
from cognates.precompute.inputs.text.corpus import BUNDLED
from cognates.precompute.store.settings import Dictionaries, Ladder, Study

Rules = Iterator[tuple[str, str]]  # keys or whole sections, separated by spaces, and why they have no effect
_TRAINING = "seeds architecture width k sparsity train_tokens stream steps batch learning_rate warmup schedule"
_FINGERPRINTS = "benchmark.fingerprint_sequences benchmark.fingerprint_logits benchmark.fingerprint_contexts"
_NO_MODEL = "no model is run on activations that are given"
_MATCHING = "matching matchers verdict benchmark.resamples substitution.sample"


def _in_family(block: Dictionaries, study: Study) -> Rules:
    if block.paths is not None:
        yield _TRAINING, "checkpoints in paths are loaded, not trained"
    if study.weights_only:
        yield "revision prepend_bos tokens", "no model is run when only weights are compared"
    if study.activations:
        yield "model revision hook prepend_bos tokens stream", _NO_MODEL


def _in_ladder(block: Ladder) -> Rules:
    if block.model:
        yield "train_texts texts", "this ladder reads a language model, whose text is counted in tokens"
    else:
        yield "revision hook prepend_bos tokens train_tokens", "this ladder reads no language model"
    if block.embeddings:
        yield "prefix kept_out", "this ladder's embeddings are already made"
    if not block.endpoint:
        yield "dimension", "this ladder has no endpoint"
    if not (block.data_splits or block.against):
        yield "compared_width", "this ladder has neither data_splits nor against"
    if "topic" not in block.data_splits:
        yield "topic_field", "this ladder is not split by topic"


def _in_study(study: Study) -> Rules:
    on_models = bool(study.dictionaries) or any(ladder.model for ladder in study.ladders)
    # atlas = false and sweeps = [] are true of a study that has neither.
    atlas, sweeps = "atlas" * study.atlas, "benchmark.sweeps" * bool(study.benchmark.sweeps)
    if study.weights_only:
        unused = f"text.corpus text.column text.context text.tokens dtype substitution verdict {_FINGERPRINTS}"
        yield f"{unused} benchmark.resamples {sweeps} {atlas}", "no model is run when only weights are compared"
    if study.activations:
        unused = "text.corpus text.context text.tokens dtype verdict.estimate"
        protocol = "substitution.sample substitution.positions substitution.start substitution.logits"
        yield f"{unused} {protocol} {_FINGERPRINTS} {sweeps} {'bundled' * study.bundled}", _NO_MODEL
    if study.verdict.features:
        unused = f"ladders simulations hierarchies labels {_FINGERPRINTS} {sweeps} {atlas}"
        yield unused, "only the features in verdict.features are tested"
    if not study.verdict.run:
        yield f"benchmark {atlas}", "verdict.run is false"
    if not study.benchmark.run:
        yield f"{_FINGERPRINTS} {sweeps} {atlas}", "benchmark.run is false"
    if not study.dictionaries:
        yield f"defaults {_MATCHING}", "there are no [[dictionaries]]"
    if not on_models:
        yield _FINGERPRINTS, "no dictionary is fingerprinted in a language model"
    if not (on_models or study.diff):
        yield f"text.context text.tokens substitution {'dtype' * (not study.labels)}", "no language model is read"
    if not (study.dictionaries or study.ladders):
        yield f"benchmark {atlas}", "there are no [[dictionaries]] or [[ladders]]"
    if not (study.ladders or any(block.paths is None for block in study.dictionaries)):
        yield "bundled" * study.bundled, "nothing is trained"
    if not (on_models or study.diff or any(not (ladder.corpus or ladder.embeddings) for ladder in study.ladders)):
        yield "text.corpus", "nothing reads it"
    corpora = [study.text.corpus, study.diff and study.diff.corpus, *(one.corpus for one in study.ladders)]
    if not (study.activations or any(one.embeddings for one in study.ladders)) and set(corpora) <= {None, BUNDLED}:
        has_files = any(
            [*study.hierarchies, *study.attributions, *study.imported_labels, *(user.pairs for user in study.matchers)]
        )
        yield f"text.column {'text.encoding' * (not has_files)}", "no corpus of yours is given"


def _keys(given: Mapping[str, Any]) -> set[str]:
    """List the keys that are set, those of a section as `section.key`."""
    inner = (f"{name}.{key}" for name, value in given.items() if isinstance(value, dict) for key in value)
    return {*inner, *(name for name, value in given.items() if value != [])}


def _first_unused(keys: Iterable[str], rules: Rules) -> tuple[str, str] | None:
    reasons = {name: reason for names, reason in reversed(list(rules)) for name in names.split()}
    # A section's keys come before the section itself, since they say more.
    ordered = sorted(keys, key=lambda key: ("." not in key, key))
    return next(
        ((key, reason) for key in ordered if (reason := reasons.get(key) or reasons.get(key.split(".")[0]))), None
    )


def _blanked(values: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    unused = {name for names, _ in rules for name in names.split()}

    def kept(value: Any, *path: str) -> Any:
        if isinstance(value, dict):
            return {key: kept(inner, *path, key) for key, inner in value.items()}
        is_unused = path[0] in unused or ".".join(path) in unused
        return None if is_unused and value != [] else value

    return kept(values)


def without_unused(study: Study) -> dict[str, Any]:
    """Return every setting as JSON holds it, with null for those that have no effect."""
    found = _blanked(study.model_dump(mode="json"), _in_study(study))
    families = zip(study.dictionaries, found["dictionaries"], strict=True)
    ladders = zip(study.ladders, found["ladders"] or (), strict=False)
    return found | {
        "dictionaries": [_blanked(values, _in_family(block, study)) for block, values in families],
        "ladders": [_blanked(values, _in_ladder(block)) for block, values in ladders],
    }


def refuse_unused_options(study: Study, options: Mapping[str, object]) -> None:
    """Check a command's options. `options` maps each one's key to its name, or to a false value if not given."""
    if found := _first_unused(filter(options.get, options), _in_study(study)):
        raise InputError(f"{options[found[0]]} would have no effect, since {found[1]}. Drop it.")


def refuse_unused_keys(study: Study, given: Mapping[str, Any], origin: str) -> None:
    """Check a study file, whose own tables are `given`. A key in [defaults] must count for at least one block."""
    found = [("", _first_unused(_keys(given), _in_study(study)))]
    for block, own in zip(study.dictionaries, given.get("dictionaries", ()), strict=True):
        found.append((f"in '{block.name}', ", _first_unused(own, _in_family(block, study))))
    for ladder, own in zip(study.ladders, given.get("ladders", ()), strict=True):
        found.append((f"in '{ladder.name}', ", _first_unused(own, _in_ladder(ladder))))
    for key in given.get("defaults", ()) if study.dictionaries else ():
        if all(each := [_first_unused([key], _in_family(block, study)) for block in study.dictionaries]):
            found.append(("in [defaults], ", each[0]))
    for place, unused in found:
        if unused:
            raise InputError(f"{origin}: {place}{unused[0]} would have no effect, since {unused[1]}. Remove it.")
