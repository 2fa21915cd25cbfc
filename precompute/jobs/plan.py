"""Put a study's jobs in stages, in the order that fills the pages soonest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cognates.core.errors import InputError
from cognates.core.ladders.simulations import SCENARIOS
from cognates.precompute.engine.hub_commits import recorded_commits
from cognates.precompute.engine.job import Job, Stage, in_stages
from cognates.precompute.inputs.files import hub
from cognates.precompute.jobs.attribution import plan as attribution
from cognates.precompute.jobs.benchmark.plan import BenchmarkPlanner
from cognates.precompute.jobs.changes import plan_diff as diffs
from cognates.precompute.jobs.changes.plan_cross_layer import CrossLayerPlanner
from cognates.precompute.jobs.checking import ResolvedStudy, check_study
from cognates.precompute.jobs.dictionaries.catalogue import Catalogue
from cognates.precompute.jobs.dictionaries.quality import Quality
from cognates.precompute.jobs.families.family import Family
from cognates.precompute.jobs.families.witness import announce_witness
from cognates.precompute.jobs.interpreting import plan as interpreting
from cognates.precompute.jobs.labels import plan as imported_labels
from cognates.precompute.jobs.labels.write_labels import Labels
from cognates.precompute.jobs.ladders import plan as ladders
from cognates.precompute.jobs.ladders import plan_embeddings as embedding_ladders
from cognates.precompute.jobs.ladders.simulate import Simulate
from cognates.precompute.jobs.matching.candidates import Comparison
from cognates.precompute.jobs.verdicts.chosen_features import earlier_tests
from cognates.precompute.jobs.verdicts.peers import Peers
from cognates.precompute.jobs.verdicts.reproducibility import Reproducibility
from cognates.precompute.jobs.verdicts.verdicts import Verdicts
from cognates.precompute.store.manifest import LAST_STAGE
from cognates.precompute.store.settings import Study

Goals = Iterator[tuple[str, Iterable[Job]]]  # by stage
LABELS, DIFFERENCES, TESTS = "Imported labels", "The two models' differences", "Tests on demand"
ATTRIBUTION = "Attribution"


def _verdicts(planner: BenchmarkPlanner, families: list[Family]) -> Goals:
    """Plan every feature's estimate, and then its verdict in the model."""
    judged = tuple(job for family in families for job in planner.verdicts(family))
    figures = Reproducibility(judged, planner.study.benchmark.resamples)
    first = [job for family in families for job in planner.health(family)]
    for family in families:
        if family.pairs and family.shards:
            first += (planner.catalogue(family, member, place) for place, member in enumerate(family.members))
            first += (*planner.estimates(family), *map(family.description, family.members))
    if estimated := tuple(job for job in first if isinstance(job, Verdicts)):
        first.append(replace(figures, verdicts=estimated, until=figures.label))
    yield "The estimate" if estimated else "Verdicts", first
    yield "Verdicts", (*judged, figures) if judged else ()


def _benchmark(planner: BenchmarkPlanner, found: ResolvedStudy) -> Iterator[Job]:
    families, swept = [family for family in found.families if not family.on_arrays], planner.study.benchmark.sweeps
    if swept is None:
        swept = [family.block for family in families if family.pairs][:1]
    for family in families:
        yield from (*planner.within(family, family.block in swept), *planner.fingerprint_tables(family))
        for one, other, axis in found.cross_layer:  # while this family's model is still loaded
            yield from planner.across(one, other, axis) if other is family and one.space == other.space else ()
    for ladder in found.model_ladders:
        yield from planner.fingerprint_tables(ladder)


def _first_results(planner: BenchmarkPlanner, found: ResolvedStudy) -> Goals:
    families, cross_layer = found.families, CrossLayerPlanner(planner, found.families, found.cross_layer)
    unbenchmarked = [family for family in families if family.on_arrays or not planner.study.benchmark.run]
    first = families[0] if families and families[0].pairs and families[0] not in unbenchmarked else None
    matches = "Matches across layers and models", cross_layer.compare()
    swaps = "Swaps across layers and models", () if planner.study.verdict.estimate else cross_layer.swap()
    verdicts = _verdicts(planner, families)
    opens_on_seeds = first is not None and first.recipe is not None
    if first and opens_on_seeds:  # a pair needs two seeds trained, and the verdicts need them all
        yield from (("First pairs", planner.first_matches(first, *first.pairs[0])), *verdicts)
    else:
        yield from (matches, *verdicts, swaps)
    if first:
        name = "The first pairs' swaps" if opens_on_seeds else "First pairs"
        yield name, planner.first_look(first, *first.pairs[0])
    yield "Pairs and quality", (job for family in unbenchmarked for job in planner.without_benchmark(family))
    of_several_widths = [family for family in families if len({one.weights.width for one in family.members}) > 1]
    for ladder in (on_models := of_several_widths + found.model_ladders):
        yield f"Splits in {ladder.name}", (job for job in planner.ladder(ladder) if not isinstance(job, Quality))
    yield from _on_embeddings(planner, found)
    yield "The ladders' quality", (job for ladder in on_models for job in planner.ladder(ladder))
    if opens_on_seeds:
        yield from (matches, swaps)


def _on_embeddings(planner: BenchmarkPlanner, found: ResolvedStudy) -> Goals:
    for block, family in found.text_ladders.values():
        jobs = [*planner.ladder(family, embedding_ladders.halves(block, family))]
        jobs += embedding_ladders.across_data(block, family)
        probes = list(interpreting.probes(family, found.asked, found.added))
        yield f"The ladder {family.name}{' and its hierarchies' if probes else ''}", jobs + probes


def _details(planner: BenchmarkPlanner, found: ResolvedStudy) -> Goals:
    study, on_models = planner.study, found.families + found.model_ladders
    if study.benchmark.run:
        yield "The benchmark" if found.with_text else "Matches", _benchmark(planner, found)
    yield "Hierarchies", (job for family in on_models for job in interpreting.probes(family, found.asked, found.added))
    baselines = [job for family in on_models for job in ladders.baselines(family)]
    for block, family in found.text_ladders.values():
        baselines += ladders.baselines(family)
        if block.against:
            baselines.append(embedding_ladders.across_models(block, family, found.text_ladders[block.against][1]))
    yield "The ladders' baselines", baselines
    if study.simulations:
        yield "Simulations", [Simulate(name, study.simulations.examples) for name in SCENARIOS]


def _tests_on_demand(planner: BenchmarkPlanner, found: ResolvedStudy, out: Path | None) -> list[Job]:
    planned = (job for family in found.families if family.placement for job in planner.verdicts(family))
    return list(earlier_tests(out, planned)) if out else []


def _whole(
    planner: BenchmarkPlanner,
    found: ResolvedStudy,
    differences: list[Job],
    tasks: list[Job],
    base: Path,
    out: Path | None,
) -> Goals:
    study, families = planner.study, found.with_text
    first, later = ([(name, list(jobs)) for name, jobs in part(planner, found)] for part in (_first_results, _details))
    goals = [job for _, jobs in (*first, *later) for job in jobs]
    names = Counter(name for name, _ in {(j.name, j.key) for j in goals + differences if isinstance(j, Catalogue)})
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"[diff] and a family both have a dictionary named '{repeated[0]}'. Rename either.")
    yield from (*first, (ATTRIBUTION, tasks), (LABELS, imported_labels.imports(study, goals + differences, base, out)))
    yield from ((DIFFERENCES, differences), *later)
    if study.weights_only:  # with a model, the verdicts have found them
        yield "Copies and relatives", [Peers(tuple(one.members), grouped=True) for one in found.families if one.pairs]
    comparisons = [job for job in goals if isinstance(job, Comparison)]
    compared = {frozenset(job.search.names.values()) for job in comparisons}
    yield "Related features", [*planner.shared(comparisons), *interpreting.relatives(families, compared)]
    yield TESTS, _tests_on_demand(planner, found, out)
    if study.labels and found.labeller:
        members = {member.name: member for family in families for member in family.all_on()}
        asked = study.labels.dictionaries or members
        yield "Model-written labels", [Labels(members[name], found.labeller, study.labels.features) for name in asked]
    atlases, added = [], out is not None and interpreting.has_added_atlas(out)
    if (study.atlas and study.benchmark.run) or added:
        atlases += interpreting.atlases((family.space, member) for family in families for member in family.described)
    if study.weights_only and added:
        atlases += interpreting.atlases_of_weights(goals)
    yield LAST_STAGE, atlases


def stages(study: Study, base: Path, download: bool = True, out: Path | None = None) -> list[Stage]:
    """Check a study and list its stages. Its paths are relative to `base`, and `out` may hold earlier additions."""
    with hub.pinned(recorded_commits(out), check=True, wait=True):
        return _stages(study, base, download, out)


def _stages(study: Study, base: Path, download: bool, out: Path | None) -> list[Stage]:
    differences = list(diffs.goals(study, study.diff, base, download)) if study.diff else []
    if study.is_only_diff:
        name, goals, tasks, tests = DIFFERENCES, differences, [], []
    else:
        found = check_study(study, base, download, out)
        planner = BenchmarkPlanner(study, found.matchers)
        if out and study.verdict.witness_tokens:
            announce_witness(found.families[0], out)
        shown = (found.families[:1], []) if study.verdict.features else (found.families, found.model_ladders)
        tasks = attribution.attributions(planner, *shown, base, download, out)
        if not study.verdict.run:
            name, goals = "The dictionaries", list(attribution.without_verdicts(planner, found.families))
        elif study.verdict.features:
            name, family = "The chosen features", found.families[0]
            goals = [*planner.health(family), *planner.chosen_features(family, tuple(study.verdict.features))]
        else:
            return in_stages(_whole(planner, found, differences, tasks, base, out))
        tests = _tests_on_demand(planner, found, out)
    labels = imported_labels.imports(study, goals, base, out)
    return in_stages([(name, goals), (ATTRIBUTION, tasks), (LABELS, labels), (TESTS, tests)])


def flattened(planned: list[Stage]) -> tuple[list[Job], list[str]]:
    """Return the jobs, and the name of each one's stage."""
    return [job for stage in planned for job in stage.jobs], [stage.name for stage in planned for _ in stage.jobs]


def plan(study: Study, base: Path, download: bool = True, out: Path | None = None) -> list[Job]:
    """List a study's jobs in order."""
    return flattened(stages(study, base, download, out))[0]
