"""Turn a study's blocks into families on language models, or of weights alone."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path

from cognates.core.errors import InputError
from cognates.core.training.recipe import Recipe
from cognates.precompute.inputs.models.embedders import LocalEmbedder
from cognates.precompute.inputs.models.hooks import Hook
from cognates.precompute.inputs.models.placement import Placement, Space, placement_of, space_of
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.text import passages
from cognates.precompute.inputs.text.corpus import find_corpus
from cognates.precompute.inputs.text.passages import HELDOUT, MAIN, TRAIN
from cognates.precompute.jobs.data.activations import Activations
from cognates.precompute.jobs.data.embeddings import embeddings_of
from cognates.precompute.jobs.data.tokens import Tokens, reading_of
from cognates.precompute.jobs.dictionaries.bundled import bundled_for
from cognates.precompute.jobs.dictionaries.train import Train, training
from cognates.precompute.jobs.dictionaries.witness import default_tokens
from cognates.precompute.jobs.families.family import Family
from cognates.precompute.jobs.families.intake import check_directions, take_in
from cognates.precompute.jobs.families.on_arrays import OnActivations, embedder_of, texts_for
from cognates.precompute.jobs.families.witness import witnessed
from cognates.precompute.jobs.member import Member
from cognates.precompute.jobs.weights import Copy, Weights
from cognates.precompute.store.settings import UNNAMED, Dictionaries, Ladder, Study, Training
from cognates.precompute.wording import joined_names

log = logging.getLogger("cognates")
DEFAULT_CONTEXT = 128


class _Builder:
    def __init__(self, study: Study, base: Path, download: bool) -> None:
        self.study, self.base, self.download = study, base, download
        blocks = [(one.paths, one.model and self._beside(one.model)) for one in study.dictionaries if one.paths]
        copies = take_in(
            blocks, base, study.weights_only, {k: v for one in study.dictionaries for k, v in one.names.items()}
        )
        self.copies = iter(copies)
        trained_on = [copy.outline.context or 0 for block in copies for copy in block.values()]
        self.context = study.text.context or min([DEFAULT_CONTEXT, *(length for length in trained_on if length >= 4)])
        if study.activations:
            self.arrays = OnActivations(study, base, {name: copy for block in copies for name, copy in block.items()})
        elif not study.weights_only:
            self.corpus = find_corpus(study.text.corpus, base, study.text.column, study.text.encoding)
            self.train_share = study.train_share
            if download or not self.corpus.streamed:
                passages.check(self.corpus, self.train_share, self.context)

    def _beside(self, source: str) -> str:
        """Resolve a path beside the study file. Anything else is a hub name."""
        path = self.base / Path(source).expanduser()
        return str(path) if path.exists() else source

    def _activations(self, placement: Placement, part: str, count: int) -> Activations:
        model = placement.model
        if self.study.text.context and self.context > model.longest:
            raise InputError(
                f"{model.name} reads at most {model.longest} tokens. Lower text.context from {self.context}."
            )
        context = min(self.context, model.longest)
        # A dry run has neither the tokenizer of a hub model nor the text of a hub data set.
        known = self.download or (not self.corpus.streamed and model.tokenizer_folder)
        template, single_bos = reading_of(self.corpus, model) if known else (None, False)
        tokens = Tokens(self.corpus, model, part, self.train_share, count, context, placement.prepend_bos)
        tokens = replace(tokens, template=template, single_bos=single_bos)
        return Activations(tokens, placement.hook, placement.hook_out)

    def _shards(self, placement: Placement, block: Training) -> dict[str, Activations]:
        return {
            part: self._activations(placement, part, block.tokens or self.study.text.tokens) for part in (MAIN, HELDOUT)
        }

    def _placement(self, block: Training) -> Placement:
        hook = Hook.parse(block.hook or "")
        model = find_model(self._beside(block.model or ""), block.revision, self.download)
        hook = model.resolve(hook)
        # As transformer-lens does: Pythia never saw a token at the start of its sequences.
        return Placement(model, hook, model.kind != "gpt_neox" if block.prepend_bos is None else block.prepend_bos)

    def _weights(self, rows: Activations, recipe: Recipe, seed: int, block: Training) -> Weights:
        job = training(rows, recipe, seed, block.stream)
        return bundled_for(job) if self.study.bundled else job

    def ladder(self, block: Ladder) -> Family:
        placement = self._placement(block)
        rows = self._activations(placement, TRAIN, block.train_tokens)
        members = tuple(
            Member(f"{block.name}-{recipe.width}", self._weights(rows, recipe, block.seed, block))
            for recipe in block.recipes()
        )
        return Family(block.name, block.name, members, placement, self._shards(placement, block))

    def trained(self, block: Dictionaries) -> Family:
        recipe = block.recipe(block.architecture, block.width, block.k, block.sparsity)
        if self.study.activations:
            stored = self.arrays.training_rows(block.train_tokens)
            seeds = {f"{block.name}-s{n}": Train(recipe.width, stored.shape[1], stored, recipe, n) for n in block.seeds}
            return replace(self.arrays.family(block.name, block.name, seeds), recipe=recipe)
        placement = self._placement(block)
        rows = self._activations(placement, TRAIN, block.train_tokens)
        members = tuple(
            Member(f"{block.name}-s{seed}", self._weights(rows, recipe, seed, block)) for seed in block.seeds
        )
        return Family(block.name, block.name, members, placement, self._shards(placement, block), recipe)

    def with_witness(self, family: Family) -> Family:
        asked = self.study.verdict.witness_tokens
        count = asked if isinstance(asked, int) else default_tokens(family.members[0].weights.width)
        if family.placement:
            return witnessed(family, self._activations(family.placement, TRAIN, count), count)
        if isinstance(family.source, LocalEmbedder):
            return witnessed(family, embeddings_of(self.corpus, family.source, TRAIN, count), count)
        return witnessed(family, self.arrays.training_rows(count), count)

    def loaded(self, block: Dictionaries) -> list[Family]:
        """Make one family for each model and written tensor among the checkpoints."""
        copies = next(self.copies)
        if self.study.weights_only:
            check_directions(copies, block.model, block.hook)
            members = tuple(Member(*named) for named in copies.items())
            return [Family(_family_name(block, list(copies), alone=True), block.name, members, None, {})]
        if self.study.activations:
            return [self.arrays.family(_family_name(block, list(copies), alone=True), block.name, copies)]
        groups: dict[Space, dict[str, Placement]] = {}
        embedded: dict[LocalEmbedder, list[str]] = {}
        for name, copy in copies.items():
            # What is said of one SAE comes before what is said of all.
            own = copy.checkpoint.corrections
            model, hook = own.model or block.model, None if own.hook else block.hook
            named = None if hook or copy.outline.hook else model or copy.outline.model
            if named and (embedder := embedder_of(name, copy, self._beside(named), self.download)):
                embedded.setdefault(embedder, []).append(name)
                continue
            found = placement_of(name, copy.outline, model and self._beside(model), hook, block.revision, self.download)
            groups.setdefault(space_of(found), {})[name] = found
        families, alone = [], len(groups) + len(embedded) == 1
        for embedder, names in embedded.items():
            members = tuple(Member(name, copies[name]) for name in names)
            texts = {MAIN: texts_for(self.study, block, self.corpus, embedder, self.download)}
            families.append(Family(_family_name(block, names, alone), block.name, members, embedder, texts))
        for group in groups.values():
            prepend_bos = _prepend_bos(group, copies, block)
            placements = [replace(found, prepend_bos=prepend_bos) for found in group.values()]
            said = (block.prepend_bos, *(copies[name].checkpoint.corrections.prepend_bos for name in group))
            shared = {"hook": block.hook, "prepend_bos": prepend_bos if set(said) != {None} else None}
            members = tuple(
                Member(name, copies[name].stating(**shared), placement=None if own == placements[0] else own)
                for name, own in zip(group, placements, strict=True)
            )
            name = _family_name(block, list(group), alone)
            families.append(Family(name, block.name, members, placements[0], self._shards(placements[0], block)))
        return families


def _family_name(block: Dictionaries, members: list[str], alone: bool) -> str:
    """Name a family after its block, or after its members if that has no name. `alone` if the block has no other."""
    if block.name == UNNAMED:
        return joined_names(members)
    return block.name if alone else f"{block.name} ({members[0]})"


def _prepend_bos(group: dict[str, Placement], copies: dict[str, Copy], block: Dictionaries) -> bool:
    """Choose for a family, which reads one text: by a correction, then the block, then the SAEs' configs.

    If those disagree it has BOS. The first position is never counted, and an SAE that saw BOS can fail without it.
    """
    stated = {copies[name].checkpoint.corrections.prepend_bos: name for name in group}
    if True in stated and False in stated:
        raise InputError(
            f"{stated[True]} is given prepend_bos=true and {stated[False]} prepend_bos=false, but SAEs of one model "
            "and hook read one text. Keep one of the two."
        )
    if True in stated or False in stated:
        return True in stated
    if block.prepend_bos is not None:
        return block.prepend_bos
    without = [name for name, placement in group.items() if not placement.prepend_bos]
    if 0 < len(without) < len(group):
        log.warning(f"Sequences start with BOS, which all these SAEs were trained with except {', '.join(without)}.")
    return len(without) < len(group)


def families_of(study: Study, base: Path, download: bool = True) -> tuple[list[Family], list[Family]]:
    """Return the families, and the ladders on language models. The study's paths are relative to `base`."""
    builder = _Builder(study, base, download)
    families = []
    for block in study.dictionaries:
        families += [builder.trained(block)] if block.paths is None else builder.loaded(block)
    if study.verdict.witness_tokens:
        if [isinstance(member.weights, Copy) for family in families for member in family.members] != [True]:
            raise InputError(
                "A witness is trained only where one checkpoint is the study's only SAE. Drop --witness-tokens, "
                "which is verdict.witness_tokens in a study file."
            )
        families = [builder.with_witness(families[0])]
    return families, [builder.ladder(block) for block in study.ladders if block.model]
