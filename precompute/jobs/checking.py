"""Find all that a study's settings name, and refuse what is wrong before any job is planned."""

import logging
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cognates.core.errors import InputError
from cognates.core.interpreting.hierarchy import Hierarchy
from cognates.core.swaps.verdicts import FEWEST_CONTEXTS
from cognates.precompute.inputs.matchers.functions import UserFunction
from cognates.precompute.inputs.matchers.pair_lists import PairFile
from cognates.precompute.inputs.models.labellers import EndpointLabeller, LocalLabeller
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.jobs.families.blocks import families_of
from cognates.precompute.jobs.families.family import Family
from cognates.precompute.jobs.interpreting import probed_hierarchies as probing
from cognates.precompute.jobs.ladders import plan_embeddings as embedding_ladders
from cognates.precompute.store.settings import Ladder, Study


@dataclass(frozen=True)
class ResolvedStudy:
    families: list[Family]
    model_ladders: list[Family]
    text_ladders: dict[str, tuple[Ladder, Family]]  # by name
    cross_layer: list[tuple[Family, Family, str]]  # two families to compare, and what differs between them
    matchers: dict[str, UserFunction | PairFile]
    asked: list[probing.Asked]
    added: list[Hierarchy]
    labeller: LocalLabeller | EndpointLabeller | None

    @property
    def with_text(self) -> list[Family]:
        every = [*self.families, *self.model_ladders, *(family for _, family in self.text_ladders.values())]
        return [family for family in every if family.shards]


def _axis(one: Family, other: Family) -> str | None:
    """Name what differs between two families, or return None if they are not to be compared.

    Checkpoints always are, and so are families at one hook of one model. Otherwise the two must have
    one kind of dictionary, and differ in either the layer or the model's checkpoint.
    """
    if one.placement is None or other.placement is None:
        return None
    models = one.placement.model, other.placement.model
    differences = []
    if models[0] != models[1]:
        alike = len({(model.kind, model.layers, model.dimension) for model in models}) == 1
        differences.append("checkpoint" if alike else "model")
    if one.placement.writes != other.placement.writes:
        differences.append("layer")
    if one.recipe is None or other.recipe is None:
        return differences[0] if differences else "family"
    same_size = (one.recipe.width, one.recipe.k) == (other.recipe.width, other.recipe.k)
    same_architecture = one.recipe.architecture == other.recipe.architecture
    if not differences:
        return "architecture" if same_size and not same_architecture else "recipe"
    comparable = differences in (["layer"], ["checkpoint"]) and same_size and same_architecture
    return differences[0] if comparable else None


def _find_labeller(study: Study, base: Path, download: bool) -> LocalLabeller | EndpointLabeller | None:
    if not (asked := study.labels):
        return None
    if asked.endpoint:
        return EndpointLabeller(asked.endpoint, asked.model, study.has_one_host)
    return LocalLabeller(
        find_model(str(path) if (path := base / asked.model).is_dir() else asked.model, None, download)
    )


def _check_names(study: Study, found: ResolvedStudy) -> None:
    members = [member for family in found.families + found.model_ladders for member in family.members]
    for block, family in found.text_ladders.values():
        members += [*family.members, *embedding_ladders.halves(block, family)]
        if block.against:
            embedding_ladders.check_same_texts(family, found.text_ladders[block.against][1])
        if block.embeddings and any(one.block == block.name for one in found.asked):
            raise InputError(f"'{block.name}' has stored embeddings, and no model to embed a hierarchy. Name another.")
    if repeated := [name for name, count in Counter(member.name for member in members).items() if count > 1]:
        raise InputError(f"Two dictionaries would be named '{repeated[0]}'. Rename the family or the folder.")
    labelled = [member.name for family in found.with_text for member in family.members]
    if study.labels and (unknown := set(study.labels.dictionaries or ()) - set(labelled)):
        raise InputError(f"labels.dictionaries names '{min(unknown)}'. Choose among: {', '.join(labelled)}.")


def _check_matching(study: Study, found: ResolvedStudy) -> None:
    pairs = [pair for family in found.families for pair in family.pairs]
    for name, listed in found.matchers.items():
        if isinstance(listed, PairFile):
            listed.check([(a.name, b.name) for a, b in pairs])
            for a, b in pairs if name == study.verdict.method and not study.weights_only else ():
                if not listed.between(a.name, b.name, (a.weights.width, b.weights.width)):
                    raise InputError(
                        f"verdict.method is '{name}', which lists no pairs for {a.name} and {b.name}. "
                        "Add them, or use best."
                    )
    for one, other, _ in found.cross_layer:
        if one.space != other.space and not any(study.matching.weights[1:]):
            raise InputError(
                f"{one.name} and {other.name} can be matched only by activations, to which matching.weights "
                "gives no weight. Raise its second or third number."
            )
    if study.substitution.contexts < FEWEST_CONTEXTS:
        logging.getLogger("cognates").warning(
            f"With substitution.contexts under {FEWEST_CONTEXTS}, every feature's verdict will be 'untested'."
        )


def _check_has_work(study: Study, found: ResolvedStudy) -> None:
    """Refuse dictionaries of which no two can be compared, unless the study has another use for them."""
    if found.cross_layer or any(family.pairs for family in found.families) or not found.families:
        return
    if not study.only_compares:
        return
    names = [family.members[0].name for family in found.families]
    if len(names) > 1:
        cure = "Put them in one block's paths" if study.weights_only else "Add a seed, or give them one width and k"
        raise InputError(f"No two of {', '.join(names)} can be compared, since each is alone in its family. {cure}.")
    if found.families[0].recipe is None:  # one seed may be trained for its weights alone
        raise InputError(f"{names[0]} has nothing to be compared with. Add another SAE, or run `cognates inspect`.")


def _check_features(features: list[int], found: ResolvedStudy) -> None:
    if not (found.families and found.families[0].pairs):
        raise InputError(
            "The chosen features are the first dictionary's, and no other has its model and hook, so they have no "
            "partners to test. Add one that has, or name the dictionaries in another order."
        )
    first = found.families[0].members[0]
    if features[-1] >= first.weights.width:
        raise InputError(
            f"{first.name} has no feature {features[-1]}. Choose among its features 0 to {first.weights.width - 1}."
        )


def check_study(study: Study, base: Path, download: bool, out: Path | None) -> ResolvedStudy:
    matchers: dict[str, UserFunction | PairFile] = {
        user.name: UserFunction.find(user.function, base)
        if user.function
        else PairFile(base / Path(user.pairs or "").expanduser(), study.text.encoding)
        for user in study.matchers
    }
    families, model_ladders = families_of(study, base, download)
    asked, text_ladders = probing.hierarchies_of(study, base), {}
    for block in (block for block in study.ladders if not block.model):
        probed = probing.unseen_texts(study, base, asked, block)
        text_ladders[block.name] = block, embedding_ladders.find_ladder(block, study, base, download, probed)
    cross_layer = [(one, other, axis) for one, other in combinations(families, 2) if (axis := _axis(one, other))]
    added, labeller = probing.kept_hierarchies(out) if out else [], _find_labeller(study, base, download)
    found = ResolvedStudy(families, model_ladders, text_ladders, cross_layer, matchers, asked, added, labeller)
    _check_names(study, found)
    _check_matching(study, found)
    if study.verdict.features:
        _check_features(study.verdict.features, found)
    _check_has_work(study, found)
    return found
