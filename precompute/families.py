"""Turn a study's dictionaries into families: those that read one model at one hook, and are compared.

Everything that can be found wrong without running the model is refused here.
"""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cognates.core.dictionary import Dictionary
from cognates.core.errors import InputError
from cognates.core.training.trainer import Recipe
from cognates.precompute.jobs.activations import Activations
from cognates.precompute.jobs.catalogue import Setting
from cognates.precompute.jobs.index import Index, Subject
from cognates.precompute.jobs.tokens import Tokens
from cognates.precompute.jobs.train import Train, training
from cognates.precompute.jobs.weights import Copy, Weights
from cognates.precompute.sources import passages, sae_lens_format
from cognates.precompute.sources.checkpoints import find_checkpoint
from cognates.precompute.sources.corpus import BUNDLED, find_corpus
from cognates.precompute.sources.hashing import digest_files
from cognates.precompute.sources.hooks import Hook
from cognates.precompute.sources.models import ModelSource, find_model, full_name
from cognates.precompute.sources.passages import HELDOUT, MAIN, TRAIN, TRAIN_SHARE
from cognates.precompute.study import Dictionaries, Ladder, Study, Training

log = logging.getLogger("cognates")
DEFAULT_CONTEXT = 128


class Member(NamedTuple):
    name: str
    weights: Weights


@dataclass(frozen=True)
class Family:
    name: str
    block: str  # the name of its [[dictionaries]], which may hold several families
    members: tuple[Member, ...]
    setting: Setting | None  # None when only weights are compared
    shards: dict[str, Activations]
    recipe: Recipe | None = None  # None for checkpoints

    @property
    def site(self) -> tuple[ModelSource, Hook] | None:
        return (self.setting.model, self.setting.hook) if self.setting else None

    def subject(self, member: Member, shard: str) -> Subject:
        return Subject(*member, Index(member.weights, self.shards[shard]) if self.shards else None)


def setting_of(
    name: str,
    dictionary: Dictionary,
    model: str | None,
    hook: str | None,
    revision: str | None = None,
    download: bool = True,
) -> Setting:
    """Where a checkpoint reads its model. What the user gives comes before what its config says."""
    for what, flag, known in (
        ("model", "--model", model or dictionary.model),
        ("hook", "--hook", hook or dictionary.hook),
    ):
        if not known:
            raise InputError(f"The config of {name} names no {what}. Give one with {flag}.")
    where = Hook.parse(hook or dictionary.hook or "")
    source = find_model(model or dictionary.model or "", revision or dictionary.revision, download)
    source.check(where)
    if dictionary.dimension != source.dimension:
        raise InputError(
            f"{name} reads vectors of {dictionary.dimension} numbers, but {source.name} has {source.dimension}. "
            "Name the model that it was trained on with --model."
        )
    if hook and dictionary.hook not in (None, hook, where.name):
        log.warning(f"The config of {name} says {dictionary.hook}. Using {hook}, as asked.")
    return Setting(source, where, dictionary.prepend_bos)


def _unique_names(sources: list[str]) -> list[str]:
    """A folder's name; with its parent's if two collide; numbered if they still do."""
    paths = [Path(source).absolute() for source in sources]
    paths = [path.parent if path.is_file() else path.resolve() if path.name == ".." else path for path in paths]
    uses = Counter(path.name for path in paths)
    names: list[str] = []
    for path in paths:
        name = wanted = path.name if uses[path.name] == 1 else f"{path.parent.name}-{path.name}"
        number = 1
        while name in names:
            number += 1
            name = f"{wanted}-{number}"
        names.append(name)
    return names


class _Checkpoint(NamedTuple):
    member: Member
    dictionary: Dictionary


class _Builder:
    def __init__(self, study: Study, base: Path, download: bool) -> None:
        self.study, self.base, self.download = study, base, download
        sources = [self._beside(path) for block in study.dictionaries for path in block.paths or ()]
        loaded = [self._checkpoint(*named) for named in zip(_unique_names(sources), sources, strict=True)]
        self.checkpoints = iter(loaded)
        for content, count in Counter(c.member.weights.key for c in loaded).items():
            if count > 1:
                names = " and ".join(c.member.name for c in loaded if c.member.weights.key == content)
                log.warning(f"{names} are the same checkpoint, so they will agree perfectly.")
        trained_on = [c.dictionary.context for c in loaded if (c.dictionary.context or 0) >= 4]
        self.context = study.text.context or min([DEFAULT_CONTEXT, *filter(None, trained_on)])
        if not study.weights_only:
            self.corpus = find_corpus(study.text.corpus, base, study.text.column)
            trains = bool(study.ladders) or any(block.paths is None for block in study.dictionaries)
            # The bundled text always keeps its training part, on which the demo's dictionaries were fitted.
            self.train_share = TRAIN_SHARE if trains or study.text.corpus == BUNDLED else 0.0
            if download or not self.corpus.streamed:
                passages.check(self.corpus, self.train_share, self.context)

    def _beside(self, source: str) -> str:
        """A path is relative to the study file. Anything else is a hub name."""
        path = self.base / Path(source).expanduser()
        return str(path) if path.exists() else source

    @staticmethod
    def _checkpoint(name: str, source: str) -> _Checkpoint:
        folder = find_checkpoint(source)
        dictionary = sae_lens_format.read(folder)
        if not dictionary.directions.any():
            raise InputError(f"The decoder of {folder} is all zeros. Use a trained checkpoint.")
        content = digest_files(folder / file for file in (sae_lens_format.CONFIG, sae_lens_format.WEIGHTS))
        return _Checkpoint(Member(name, Copy(dictionary.width, dictionary.dimension, content, folder)), dictionary)

    def _activations(self, setting: Setting, part: str, count: int) -> Activations:
        model = setting.model
        if self.study.text.context and self.context > model.longest:
            raise InputError(
                f"{model.name} reads at most {model.longest} tokens. Lower text.context from {self.context}."
            )
        context = min(self.context, model.longest)
        return Activations(
            Tokens(self.corpus, model, part, self.train_share, count, context, setting.prepend_bos), setting.hook
        )

    def _shards(self, setting: Setting, block: Training) -> dict[str, Activations]:
        return {
            part: self._activations(setting, part, block.tokens or self.study.text.tokens) for part in (MAIN, HELDOUT)
        }

    def _setting(self, block: Training) -> Setting:
        hook = Hook.parse(block.hook or "")
        model = find_model(self._beside(block.model or ""), block.revision, self.download)
        model.check(hook)
        # As transformer-lens does: Pythia never saw a token at the start of its sequences.
        return Setting(model, hook, model.kind != "gpt_neox" if block.prepend_bos is None else block.prepend_bos)

    def ladder(self, block: Ladder) -> Family:
        setting = self._setting(block)
        rows = self._activations(setting, TRAIN, block.train_tokens)
        members = tuple(
            Member(f"{block.name}-{recipe.width}", Train(recipe.width, rows.shape[1], rows, recipe, block.seed))
            for recipe in block.recipes()
        )
        return Family(block.name, block.name, members, setting, self._shards(setting, block))

    def trained(self, block: Dictionaries) -> Family:
        setting, recipe = self._setting(block), block.recipe(block.architecture, block.width, block.k, block.sparsity)
        rows = self._activations(setting, TRAIN, block.train_tokens)
        members = tuple(
            Member(f"{block.name}-s{seed}", training(rows, recipe, seed, block.stream)) for seed in block.seeds
        )
        return Family(block.name, block.name, members, setting, self._shards(setting, block), recipe)

    def loaded(self, block: Dictionaries) -> list[Family]:
        """One family for each model and hook among the checkpoints."""
        checkpoints = [next(self.checkpoints) for _ in block.paths or ()]
        if self.study.weights_only:
            _check_same_space(checkpoints)
            return [Family(block.name, block.name, tuple(c.member for c in checkpoints), None, {})]
        model = block.model and self._beside(block.model)
        groups: dict[tuple[ModelSource, Hook], list[tuple[Member, Setting]]] = {}
        for member, dictionary in checkpoints:
            setting = setting_of(member.name, dictionary, model, block.hook, block.revision, self.download)
            groups.setdefault((setting.model, setting.hook), []).append((member, setting))
        families = []
        for group in groups.values():
            members, settings = zip(*group, strict=True)
            setting = settings[0]
            if block.prepend_bos is not None:
                setting = replace(setting, prepend_bos=block.prepend_bos)
            elif len(set(settings)) > 1:
                log.warning(
                    f"These SAEs disagree on prepend_bos. Using {setting.prepend_bos}, as {members[0].name} does."
                )
            name = block.name if len(groups) == 1 else f"{block.name} ({members[0].name})"
            families.append(Family(name, block.name, members, setting, self._shards(setting, block)))
        return families


def _check_same_space(checkpoints: list[_Checkpoint]) -> None:
    def space(dictionary: Dictionary) -> str:
        return f"{full_name(dictionary.model or 'an unnamed model')} at {dictionary.hook or 'an unnamed hook'}"

    (first, _), a = checkpoints[0]
    for (other, _), b in checkpoints[1:]:
        if a.dimension != b.dimension:
            raise InputError(
                f"{other} is for {space(b)} (dimension {b.dimension}), but {first} is for {space(a)} (dimension "
                f"{a.dimension}), so their directions cannot be compared. Drop --weights-only to "
                "match them by activations."
            )
        if a.hook and b.hook and space(a) != space(b):
            log.warning(
                f"{first} is for {space(a)} and {other} for {space(b)}: their directions may not be comparable."
            )


def families_of(study: Study, base: Path, download: bool = True) -> tuple[list[Family], list[Family]]:
    """(families, the ladders on language models). `base` is what the study's paths are relative to."""
    builder = _Builder(study, base, download)
    families = []
    for block in study.dictionaries:
        families += [builder.trained(block)] if block.paths is None else builder.loaded(block)
    return families, [builder.ladder(block) for block in study.ladders if block.model]
