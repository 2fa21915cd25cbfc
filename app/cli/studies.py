"""The commands that compute a study."""

from __future__ import annotations

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cognates.app.cli.options import (
    Corpus,
    Device,
    Dtype,
    Encoding,
    HookName,
    Model,
    NoServe,
    Out,
    Port,
    Quick,
    TextColumn,
)
from cognates.app.cli.terminal import command_line, open_dashboard, resumable, say, show, wait
from cognates.app.dashboard.server import Dashboard, choose_port
from cognates.core.errors import InputError

if TYPE_CHECKING:
    from cognates.precompute.engine.job import Job
    from cognates.precompute.store.settings import Study

SummaryJson = Annotated[
    bool, typer.Option("--json", help="Print the summary and the settings as JSON. Serves nothing.")
]
FailUnder = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="Exit with 3 if a family's reproducibility, or with weights alone its PW-MCC, is lower. Serves nothing.",
    ),
]


def port_to_serve(port: int | None, serves: bool) -> int | None:
    if port and not serves:
        raise InputError(
            "--port would have no effect, since --no-serve, --json and --fail-under serve nothing. Drop it."
        )
    return choose_port(port) if serves else None


def _check_share(share: float | None) -> None:
    if share is not None and not 0 <= share <= 1:
        raise InputError(f"--fail-under {share:g} is no share. Give a number from 0 to 1, such as 0.3 for 30%.")


def _check_has_figure(study: Study, jobs: list[Job]) -> None:
    """Refuse a gate that would have nothing to measure."""
    from cognates.precompute.jobs.matching.candidates import Comparison
    from cognates.precompute.jobs.verdicts.verdicts import Verdicts

    if not any(isinstance(job, Comparison if study.weights_only else Verdicts) for job in jobs):
        raise InputError(
            "--fail-under has nothing to measure, since no two dictionaries of a family share a model and hook. "
            "Add another seed, or drop it."
        )


def execute(
    study: Study,
    base: Path,
    out: Path,
    device: str | None,
    port: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    as_json: bool = False,
    fail_under: float | None = None,
    file: Path | None = None,
) -> None:
    """Run a study and print its summary. With a port, serve it from the start and until the user stops it."""
    from cognates.app.cli.summary import summary, summary_json, tally
    from cognates.precompute import open_study
    from cognates.precompute.api.misreadings import Misreadings
    from cognates.precompute.engine import runner
    from cognates.precompute.findings.gate import gate
    from cognates.precompute.inputs.models.devices import choose_device
    from cognates.precompute.jobs import plan
    from cognates.precompute.store.manifest import read_manifest

    if not scheduler:
        choose_device(device)  # a wrong name is refused before any model is looked up
    jobs, stages = plan.flattened(plan.stages(study, base, out=out))
    if fail_under is not None:
        _check_has_figure(study, jobs)
    command = command_line()
    with ExitStack() as stack:
        served: list[Dashboard] = []
        is_summarised = False

        def opener() -> None:
            if dtype := read_manifest(out).dtype:
                say(f"The language model's weights are held in {dtype}.")
            if port:
                served.append(open_dashboard(out, port, stack))

        def summarise() -> None:
            nonlocal is_summarised
            reader, is_summarised = open_study(out), True
            show(summary(reader, None if fail_under is None else gate(reader, fail_under), bool(served)) + "\n")
            say("Only the atlas is left to draw. The first on a machine takes about a minute more, to compile UMAP.")

        with resumable():
            answered = None if as_json else summarise
            outcome = runner.run(study, jobs, out, device, opener, workers, scheduler, command, stages, answered)
        reader = open_study(out)
        held = None if fail_under is None or outcome.failures else gate(reader, fail_under)
        if as_json:
            show(summary_json(reader, outcome.computed, outcome.reused, held))
        if misread := Misreadings.among(outcome.failures, study, base):
            raise InputError(misread.for_study_file(file) if file else misread.for_command(shlex.split(command)))
        if not as_json:
            if not is_summarised:
                show(summary(reader, held, bool(served)) + "\n")
            show(tally(reader, outcome.computed, outcome.reused))
        errors = {job.error: job.label for job in reader.manifest.jobs if job.state == "failed"}
        for error, label in errors.items():
            say(f"Error: {error} (In the job: {label}.)")
        if served and not (outcome.failures and not (reader.has("matches") or reader.has("verdicts"))):
            say(f"The dashboard stays at {served[0].url} until you press Ctrl-C.")
            wait(served[0])
    if outcome.failures:
        raise typer.Exit(2 if all(isinstance(error, InputError) for error in outcome.failures) else 1)
    if held and not held.passed:
        say(held.sentence)
        raise typer.Exit(3)


def demo(
    out: Out = None,
    quick: Quick = False,
    no_serve: NoServe = False,
    model: Model = None,
    port: Port = None,
    device: Device = None,
    dtype: Dtype = None,
    train: Annotated[bool, typer.Option("--train", help="Train every SAE here, and use no bundled one.")] = False,
) -> None:
    """Compare bundled SAEs on small real models, and open the dashboard.

    \b
    Example:
      cognates demo --out my-demo
    """
    from cognates.precompute.api.demo import demo_folder, demo_study

    out = out or demo_folder(quick)
    study = demo_study(out, quick, train, model, dtype)
    if model:
        say("Note: With --model, the demo leaves out its ladders of embedding models, which need the hub.")
    execute(study, Path(), out, device, port_to_serve(port, not no_serve))


def _families(options: list[str] | None) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for option in options or ():
        name, _, source = (part.strip() for part in option.partition("="))
        if not (name and source) or "::" in name:  # a correction to a checkpoint has "=" too
            raise InputError(f"--family {option} needs both a name and an SAE. Write it as in --family topk=runs/topk.")
        families.setdefault(name, []).append(source)
    return families


def compare(
    saes: Annotated[
        list[str] | None, typer.Argument(help="Checkpoints, or a folder of them. One alone gets a witness.")
    ] = None,
    family: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SAE", help="Put a checkpoint, or a folder of them, in a family. Repeat it."),
    ] = None,
    out: Out = None,
    model: Model = None,
    hook: HookName = None,
    corpus: Corpus = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    tokens: Annotated[
        int | None, typer.Option(min=1, help="Tokens in each of the two shards, or rows of activations.")
    ] = None,
    activations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Any model's activations, in place of a model and a text.")
    ] = None,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A text and a group for each of their items.")
    ] = None,
    weights_only: Annotated[bool, typer.Option("--weights-only", help="Match without a model or text.")] = False,
    features: Annotated[
        str | None, typer.Option(metavar="LIST", help="Test only these of the first SAE: 3,17,400-402, or a file.")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Stop at the estimate, checked on a sample in the model.")
    ] = False,
    witness_tokens: Annotated[
        int | None, typer.Option(min=1, help="Tokens or rows on which to train a single SAE's witness.")
    ] = None,
    no_benchmark: Annotated[bool, typer.Option("--no-benchmark", help="Stop at the verdicts.")] = False,
    no_outliers: Annotated[bool, typer.Option("--no-outliers", help="Leave outlier tokens out of verdicts.")] = False,
    as_json: SummaryJson = False,
    fail_under: FailUnder = None,
    no_serve: NoServe = False,
    port: Port = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Match the features of your SAEs, test the matches in the model, and open the dashboard.

    \b
    Example:
      cognates compare saes/seed0 saes/seed1 --corpus my-text.jsonl
    """
    _check_share(fail_under)
    from cognates.precompute.api.comparison import comparison_study

    study = comparison_study(
        saes or [],
        model,
        hook,
        corpus,
        tokens,
        weights_only,
        text_column,
        encoding,
        families=_families(family),
        features=features,
        benchmark=not no_benchmark,
        outliers=not no_outliers,
        dtype=dtype,
        activations=activations,
        items=items,
        estimate=estimate,
        witness_tokens=witness_tokens,
    )
    port = port_to_serve(port, not (no_serve or as_json or fail_under is not None))
    execute(study, Path(), out or Path("cognates-compare"), device, port, as_json=as_json, fail_under=fail_under)


def run(
    study_file: Annotated[Path, typer.Argument(help="A study in TOML.")],
    out: Out = None,
    quick: Quick = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs and the disk they need.")] = False,
    as_json: SummaryJson = False,
    fail_under: FailUnder = None,
    device: Device = None,
    dtype: Dtype = None,
    encoding: Encoding = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Run jobs in this many local processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run jobs on a Dask cluster that shares this file system.")
    ] = None,
) -> None:
    """Run a study file.

    \b
    Example:
      cognates run study.toml --out my-study --workers 4
    """
    _check_share(fail_under)
    if dry_run and (as_json or fail_under is not None):
        raise InputError("--dry-run computes nothing for --json or --fail-under to report. Drop one or the other.")
    from cognates.app.cli.summary import dry_run_listing
    from cognates.precompute.api.study_files import default_folder
    from cognates.precompute.engine import runner
    from cognates.precompute.jobs import plan
    from cognates.precompute.store.study_file import read_study

    study = read_study(study_file, quick, encoding=encoding, dtype=dtype)
    out = out or default_folder(study_file, quick)
    if dry_run:
        jobs = plan.plan(study, study_file.parent, download=False, out=out)
        show(dry_run_listing(out, *runner.preview(out, jobs, study.dtype, device)))
    else:
        execute(study, study_file.parent, out, device, None, workers, scheduler, as_json, fail_under, study_file)


COMMANDS = (demo, compare, run)
