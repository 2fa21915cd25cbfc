"""Where a dictionary sits in its model, and which dictionaries' directions can be compared."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import dataclass, field

from cognates.core.dictionaries.dictionary import BARE, Dictionary
from cognates.core.errors import InputError
from cognates.precompute.inputs.models.embedders import LocalEmbedder
from cognates.precompute.inputs.models.endpoint import Endpoint
from cognates.precompute.inputs.models.hooks import KINDS, Hook
from cognates.precompute.inputs.models.language_model import tokenizer_adds_bos
from cognates.precompute.inputs.models.model_names import full_name, normalises_outputs
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.text.stored_embeddings import StoredEmbeddings


@dataclass(frozen=True)
class Placement:
    """A language model, the tensor of it that a dictionary reads, and the one that it writes."""

    model: ModelSource
    hook: Hook
    prepend_bos: bool
    hook_out: Hook | None = None  # only a transcoder has one

    @property
    def writes(self) -> Hook:
        return self.hook_out or self.hook


Embedder = LocalEmbedder | Endpoint | StoredEmbeddings
Source = Placement | Embedder  # of the vectors that a dictionary encodes


@dataclass(frozen=True)
class Space:
    """Where directions lie: in the tensor that is written. Those of equal spaces can be compared, and swapped."""

    model: str  # its name, and its content if it is at hand
    where: tuple[str | None, ...] = ()  # its endpoint, revision and hook
    found: ModelSource | LocalEmbedder | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return " at ".join(filter(None, (self.found.name if self.found else self.model, *self.where)))


GIVEN_ACTIVATIONS = Space("the activations")  # a study has one set of them


def _space_in(model: ModelSource | LocalEmbedder, *where: str | None) -> Space:
    return Space(f"{model.key_name} {model.content}", where, model)


def _stated_hook(dictionary: Dictionary) -> str | None:
    """Name the tensor that a dictionary writes as its model would, as far as that can be told without the model."""
    name = dictionary.hook_out if dictionary.is_transcoder else dictionary.hook
    with suppress(InputError):
        hook = Hook.parse(name or "")
        return (hook if normalises_outputs(dictionary.model) else hook.as_added).name
    return name


def space_of(source: Source | Dictionary, ladder: str = "") -> Space:
    """Return the space of a dictionary that is fed by this source, or the one that its own config names."""
    if isinstance(source, Placement):
        return _space_in(source.model, source.model.revision, source.writes.name)
    if isinstance(source, Dictionary):
        return Space(full_name(source.model or "an unnamed model"), (source.revision, _stated_hook(source)))
    if isinstance(source, StoredEmbeddings):  # two files of one name may come from any two models
        return Space(f"the embeddings of {ladder}")
    return Space(source.name, (source.url,)) if isinstance(source, Endpoint) else _space_in(source)


def share_basis(a: Placement, b: Placement) -> bool | None:
    """Tell whether two dictionaries' directions can be compared up to a scale, or None if only activations can tell.

    A model's residual stream, and what its blocks add to it, have one basis at every layer. A fine-tune keeps its
    model's, but a model of the same shape that was trained apart does not, and their files look alike.
    """
    if a.model.dimension_at(a.writes) != b.model.dimension_at(b.writes):
        return False
    in_stream = {a.writes.kind, b.writes.kind} <= set(KINDS)
    return True if a.model == b.model and (in_stream or a.writes == b.writes) else None


def prepends_bos(dictionary: Dictionary, source: ModelSource) -> bool:
    """Return whether a dictionary's sequences start with BOS, which some libraries leave to the model's tokenizer."""
    # A dry run does not fetch the tokenizer.
    if dictionary.bos_by_tokenizer and source.tokenizer_folder:
        return tokenizer_adds_bos(source)
    return dictionary.prepend_bos


def placement_of(
    name: str,
    dictionary: Dictionary,
    model: str | ModelSource | None,
    hook: str | None,
    revision: str | None = None,
    download: bool = True,
) -> Placement:
    """Find where a checkpoint reads its model. What the user gives comes before what its config says."""
    if dictionary.architecture == BARE:
        raise InputError(f"{name} is bare directions, with no encoder to run. Compare it with --weights-only.")
    for what, flag, known in (
        ("model", "--model", model or dictionary.model),
        ("hook", "--hook", hook or dictionary.hook),
    ):
        if not known:
            raise InputError(f"The config of {name} names no {what}. Give one with {flag}.")
    if dictionary.is_transcoder and not dictionary.hook_out:
        raise InputError(
            f"{name} is a transcoder, and its files do not say what it writes. Add that to its name, as in "
            "::hook_out=blocks.3.hook_mlp_out."
        )
    named, asked = model or dictionary.model or "", Hook.parse(hook or dictionary.hook or "")
    source = named if isinstance(named, ModelSource) else find_model(named, revision or dictionary.revision, download)
    reads = source.resolve(asked)
    writes = source.resolve(Hook.parse(dictionary.hook_out)) if dictionary.hook_out else None
    for verb, size, where in (("reads", dictionary.input_dimension, reads), ("writes", dictionary.dimension, writes)):
        if where and size != source.dimension_at(where):
            raise InputError(
                f"{name} {verb} vectors of {size} numbers, but {source.name} has {source.dimension_at(where)} at "
                f"{where.name}. Name the model that it was trained on with --model, and check its hook."
            )
    if hook and dictionary.hook not in (None, hook, reads.name):
        logging.getLogger("cognates").warning(f"The config of {name} says {dictionary.hook}. Using {hook}, as asked.")
    if dictionary.revision and not source.revision:
        logging.getLogger("cognates").warning(
            f"{name} was trained on the revision {dictionary.revision} of its model. The folder {source.name} is taken "
            "to hold that revision."
        )
    return Placement(source, reads, prepends_bos(dictionary, source), writes)
