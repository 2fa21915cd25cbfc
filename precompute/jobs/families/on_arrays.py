"""Families that no language model feeds: on a user's activations, or on a sentence-embedding model."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cognates.core.dictionaries.dictionary import BARE
from cognates.core.errors import InputError
from cognates.precompute.inputs.activations import StoredActivations, find_activations
from cognates.precompute.inputs.heads import Head
from cognates.precompute.inputs.models.embedders import LocalEmbedder, embeds_texts, find_embedder
from cognates.precompute.inputs.saes.functions import FunctionSae
from cognates.precompute.inputs.tensors import check_dimensions, dimensions_of
from cognates.precompute.inputs.text import passages
from cognates.precompute.inputs.text.corpus import Corpus
from cognates.precompute.inputs.text.passages import COMPARED, MAIN, TRAIN, TRAIN_SHARE
from cognates.precompute.jobs.data.embeddings import Embeddings, embeddings_of
from cognates.precompute.jobs.data.index import Codes
from cognates.precompute.jobs.data.stored_rows import StoredRows
from cognates.precompute.jobs.families.family import Family
from cognates.precompute.jobs.member import Member
from cognates.precompute.jobs.weights import Copy, Weights
from cognates.precompute.store.settings import Dictionaries, Study

DEFAULT_TEXTS = 10_000


@dataclass(frozen=True)
class InMemory:
    """What a Python caller gave that a study's settings cannot hold."""

    activations: StoredActivations | None = None
    head: Head | None = None
    functions: Mapping[str, FunctionSae] = field(default_factory=dict)  # by the folder that holds their directions


def _dimensions(copies: Mapping[str, Copy], functions: Mapping[str, FunctionSae]) -> dict[str, int]:
    for name, copy in copies.items():
        if copy.outline.architecture == BARE and copy.checkpoint.source not in functions:
            raise InputError(f"{name} is bare directions, with no encoder to run. Compare it with --weights-only.")
    return dimensions_of({name: copy.outline for name, copy in copies.items()})


class OnActivations:
    """The rows of a study's [activations], and the members that read them."""

    def __init__(self, study: Study, base: Path, copies: Mapping[str, Copy]) -> None:
        assert study.activations is not None
        self.settings, self.given = study.activations, study.in_memory or InMemory()
        dimensions = _dimensions(copies, self.given.functions)
        if self.given.activations:
            self.source = self.given.activations
            check_dimensions(self.source.name, self.source.dimension, dimensions)
        else:
            file, items = (
                name and base / Path(name).expanduser() for name in (self.settings.file, self.settings.items)
            )
            self.source = find_activations(file, items, dimensions, study.text.column, study.text.encoding)
        share = TRAIN_SHARE if study.trains else 0.0
        self.main = StoredRows(self.source, MAIN, share, self.settings.rows)
        if self.main.shape[0] < (total := int(self.source.layout.present.sum())):
            others = "SAEs are trained on others" if share else "Raise --tokens to read more"
            logging.getLogger("cognates").warning(
                f"Features are judged on {self.main.shape[0]:,} of the {total:,} rows, drawn at random. {others}."
            )

    def training_rows(self, most: int) -> StoredRows:
        return StoredRows(self.source, TRAIN, self.main.train_share, most)

    def _member(self, name: str, weights: Weights) -> Member:
        function = self.given.functions.get(weights.checkpoint.source) if isinstance(weights, Copy) else None
        return Member(
            name, weights, codes=Codes.of(function, name, self.main) if function else None, head=self.given.head
        )

    def family(self, name: str, block: str, members: Mapping[str, Weights]) -> Family:
        return Family(
            name, block, tuple(self._member(*named) for named in members.items()), self.source, {MAIN: self.main}
        )


def embedder_of(name: str, copy: Copy, model: str, download: bool) -> LocalEmbedder | None:
    """Find the model of an SAE that has no hook, if that model embeds whole texts."""
    try:
        found = find_embedder(model, None, download=False)
    except InputError:  # then it is taken for a language model, whose own message says what is wrong
        return None
    if not embeds_texts(found):
        return None
    check_dimensions(f"the embeddings of {model}", found.dimension, _dimensions({name: copy}, {}))
    return find_embedder(model, None, download)


def texts_for(study: Study, block: Dictionaries, corpus: Corpus, embedder: LocalEmbedder, download: bool) -> Embeddings:
    """Plan the texts on which an embedding model's SAEs are judged. `tokens` counts texts here."""
    if download or not corpus.streamed:
        passages.check_texts(corpus, None)
    count = block.tokens or (study.text.tokens if "tokens" in study.text.model_fields_set else DEFAULT_TEXTS)
    return embeddings_of(corpus, embedder, MAIN if study.train_share else COMPARED, count)
