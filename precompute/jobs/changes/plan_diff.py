"""The jobs that read two models with the same dictionaries, on the same tokens."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from cognates.core.errors import InputError
from cognates.precompute.engine.job import Job
from cognates.precompute.inputs.models.likeness import Models, on_one_tokenizer, unlike_shape, unlike_tokenizer
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.placement import Placement, placement_of
from cognates.precompute.inputs.models.sources import find_two_models
from cognates.precompute.inputs.text.chats import Chat
from cognates.precompute.inputs.text.corpus import Corpus, find_corpus
from cognates.precompute.inputs.text.passages import COMPARED, MAIN, sample_passages
from cognates.precompute.jobs.changes.differences import Changes, ModelDifference
from cognates.precompute.jobs.changes.two_models import Ablations, OtherActivations, Outputs
from cognates.precompute.jobs.data.activations import Activations
from cognates.precompute.jobs.data.index import Index
from cognates.precompute.jobs.data.tokens import Tokens, reading_of
from cognates.precompute.jobs.dictionaries.catalogue import Catalogue
from cognates.precompute.jobs.dictionaries.describe import Describe
from cognates.precompute.jobs.dictionaries.health import CheckUp
from cognates.precompute.jobs.families.blocks import DEFAULT_CONTEXT
from cognates.precompute.jobs.families.intake import take_in
from cognates.precompute.jobs.member import Member
from cognates.precompute.jobs.weights import Copy
from cognates.precompute.store.settings import Diff, Study

FAMILY = "diff"


def _find(given: Diff, base: Path, download: bool) -> Models:
    first, second = (str(path) if (path := base / Path(one).expanduser()).exists() else one for one in given.models)
    try:
        return find_two_models(first, second, download)
    except InputError as error:  # here the models are arguments, and there is no such option
        raise InputError(str(error).replace(" with --model", "")) from error


def _refuse_unlike(reason: str | None, models: Models, sae: str) -> None:
    if reason:
        command = ["cognates", "compare", f"{sae.partition('::')[0]}::model={models[0].given}"]
        command.append(f"SECOND_SAE::model={models[1].given}")
        raise InputError(
            f"{reason}, so one SAE cannot read both on the same tokens. With an SAE for each, this matches their "
            f"features by activations: {shlex.join(command)}"
        )


def _part(study: Study) -> str:
    """Nothing is trained or selected, so nothing is held out, but for the bundled text that the demo trains on."""
    return MAIN if study.train_share else COMPARED


def _on_one_tokenizer(study: Study, corpus: Corpus, models: Models) -> tuple[int, Models]:
    has_chats = any(isinstance(document.structure, Chat) for document in corpus.opening())
    sample = partial(sample_passages, corpus, _part(study), study.train_share, study.text.tokens)
    return on_one_tokenizer(models, has_chats, sample)


def _tokens(
    study: Study, corpus: Corpus, models: Models, writer: int, copy: Copy, prepend_bos: bool, at_hand: bool
) -> Tokens:
    shortest, trained_on = min(models, key=lambda model: model.longest), copy.outline.context or 0
    if study.text.context and study.text.context > shortest.longest:
        raise InputError(f"{shortest.name} reads at most {shortest.longest} tokens. Lower text.context.")
    context = study.text.context or min(DEFAULT_CONTEXT, shortest.longest, trained_on if trained_on >= 4 else 1 << 30)
    model = models[writer]
    template, single_bos = reading_of(corpus, model) if at_hand else (None, False)
    tokens = Tokens(corpus, model, _part(study), study.train_share, study.text.tokens, context, prepend_bos)
    return replace(tokens, template=template, single_bos=single_bos)


def _in_model(name: str, copy: Copy, placement: Placement, tokens: Tokens, model: ModelSource) -> Member:
    where = tokens, placement.hook, placement.hook_out
    activations = Activations(*where) if model == tokens.model else OtherActivations(*where, source=model)
    return Member(name, copy, Index(copy, activations))


def goals(study: Study, given: Diff, base: Path, download: bool) -> Iterator[Job]:
    """Plan all the work in the first model and then all in the second, so that each is loaded once."""
    models = _find(given, base, download)
    if given.tokens:
        study = study.model_copy(update={"text": study.text.model_copy(update={"tokens": given.tokens})})
    if given.corpus and given.corpus != study.text.corpus:  # nothing is trained on it
        text = study.text.model_copy(update={"corpus": given.corpus})
        study = study.model_copy(update={"text": text, "dictionaries": [], "ladders": []})
    corpus = find_corpus(study.text.corpus, base, study.text.column, study.text.encoding)
    # A dry run has neither the tokenizer of a hub model nor the text of a hub data set.
    at_hand = download or (not corpus.streamed and all(model.tokenizer_folder for model in models))
    _refuse_unlike(unlike_shape(*models) or (unlike_tokenizer(*models) if at_hand else None), models, given.saes[0])
    writer, models = _on_one_tokenizer(study, corpus, models) if at_hand else (0, models)
    later: list[Job] = []
    for place, (name, copy) in enumerate(take_in([(given.saes, models[0].name)], base, False)[0].items()):
        outline, hook = replace(copy.outline, revision=None), None if copy.checkpoint.corrections.hook else given.hook
        placement = placement_of(name, outline, models[0], hook)
        for where in (placement.hook, placement.writes):
            if len(sizes := dict.fromkeys(str(model.dimension_at(where)) for model in models)) > 1:
                reason = f"{models[0].given} and {models[1].given} have {' and '.join(sizes)} numbers at {where.name}"
                _refuse_unlike(reason, models, copy.checkpoint.source)
        tokens = _tokens(study, corpus, models, writer, copy, placement.prepend_bos, at_hand)
        a, b = (_in_model(name, copy, placement, tokens, model) for model in models)
        outputs, contexts = Outputs(a), given.contexts or study.substitution.contexts
        yield from (Catalogue(name, FAMILY, place, copy, placement), Describe(a))
        yield CheckUp(name, copy.stating(hook=hook), placement, tokens)
        yield from (outputs, ablations := Ablations(a, contexts, "first"))
        later += [ModelDifference(models, outputs, Outputs(b, a)), Changes(ablations, Ablations(b, contexts, "second"))]
    yield from later
