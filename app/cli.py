"""The commands. Each imports what it needs when it runs, so that `--help` and `serve` load no torch."""

from __future__ import annotations

import io
import json
import logging
import os
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cognates import data
from cognates.app.server import Dashboard, choose_port
from cognates.core.errors import InputError

if TYPE_CHECKING:
    from cognates.precompute.study import Study

app = typer.Typer(
    help="Match the features of sparse autoencoders, and prove each match by swapping it inside the model.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Sae = Annotated[str, typer.Argument(help="An SAELens folder, or a hub name such as owner/repository/folder.")]
Folder = Annotated[Path, typer.Argument(help="A study folder.")]
Out = Annotated[Path | None, typer.Option(help="The study folder to write.")]
Model = Annotated[str | None, typer.Option(help="A hub name or a local folder, instead of the model named.")]
HookName = Annotated[str | None, typer.Option(help="Such as blocks.2.hook_resid_post, instead of the config's.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda. The default is the best there is.")]
NoServe = Annotated[bool, typer.Option("--no-serve", help="Compute without opening the dashboard.")]
Quick = Annotated[bool, typer.Option("--quick", help="The same study at a small size, marked as rough.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="The default is the first free from 8501.")]


_interrupts: list[int] = []


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _open_dashboard(folder: Path, port: int, stack: ExitStack) -> Dashboard:
    dashboard = Dashboard(folder, port)
    stack.callback(dashboard.stop)
    dashboard.open_browser()
    _say(f"The dashboard is at {dashboard.url}")
    return dashboard


def _execute(study: Study, base: Path, out: Path, device: str | None, port: int | None = None) -> None:
    """With a port, serve the study from the start and until the user stops it."""
    from cognates.app.summary import summary
    from cognates.precompute import open_study, plan, runner

    jobs = plan.plan(study, base)
    with ExitStack() as stack:
        served: list[Dashboard] = []
        opener = (lambda: served.append(_open_dashboard(out, port, stack))) if port else None
        outcome = runner.run(study, jobs, out, device, opener)
        reader = open_study(out)
        print(summary(reader, outcome.computed, outcome.reused), flush=True)
        errors = {job.error: job.label for job in reader.manifest.jobs if job.state == "failed"}
        for error, label in errors.items():
            _say(f"Error: {error} (In the job: {label}.)")
        if served and not (outcome.failures and not reader.has("matches")):
            _say(f"The dashboard stays at {served[0].url} until you press Ctrl-C.")
            _wait(served[0])
    if outcome.failures:
        raise typer.Exit(2 if all(isinstance(error, InputError) for error in outcome.failures) else 1)


def _wait(dashboard: Dashboard) -> None:
    with suppress(KeyboardInterrupt):
        while not _interrupts:
            time.sleep(0.2)
            if dashboard.has_ended():
                raise typer.Exit(1)


def _interrupt(number: int, _: object) -> None:
    _interrupts.append(number)  # DuckDB can swallow the exception in mid-query
    raise KeyboardInterrupt


@app.command()
def demo(
    out: Out = None,
    quick: Quick = False,
    no_serve: NoServe = False,
    model: Model = None,
    port: Port = None,
    device: Device = None,
) -> None:
    """Train SAEs on small real models, compare them, and open the dashboard."""
    from cognates.precompute.study import read_study

    study = read_study(data.STUDIES / "demo.toml", quick, model)
    if model:
        _say("Note: With --model, the demo leaves out its ladders of embedding models, which need the hub.")
    out = out or Path("cognates-demo-quick" if quick else "cognates-demo")
    _execute(study, Path(), out, device, None if no_serve else choose_port(port))


@app.command()
def compare(
    saes: Annotated[list[str], typer.Argument(help="Two or more SAELens folders or hub names.")],
    out: Out = None,
    model: Model = None,
    hook: HookName = None,
    corpus: Annotated[str | None, typer.Option(help="A .txt or .jsonl file, instead of the bundled text.")] = None,
    tokens: Annotated[int | None, typer.Option(min=1, help="Tokens in each of the two shards.")] = None,
    weights_only: Annotated[bool, typer.Option("--weights-only", help="Match without a model or text.")] = False,
    no_serve: NoServe = False,
    port: Port = None,
    device: Device = None,
) -> None:
    """Match the features of your SAEs, test the matches in the model, and open the dashboard."""
    from cognates.precompute.comparison import comparison_study

    study = comparison_study(saes, model, hook, corpus, tokens, weights_only)
    _execute(study, Path(), out or Path("cognates-compare"), device, None if no_serve else choose_port(port))


@app.command()
def run(
    study_file: Annotated[Path, typer.Argument(help="A study in TOML.")],
    out: Out = None,
    quick: Quick = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs and the disk they need.")] = False,
    device: Device = None,
) -> None:
    """Run a study file."""
    from cognates.app.summary import dry_run_listing
    from cognates.precompute import plan, runner
    from cognates.precompute.study import read_study

    study = read_study(study_file, quick)
    out = out or Path(f"cognates-{study_file.stem}{'-quick' * quick}")
    if dry_run:
        jobs = plan.plan(study, study_file.parent, download=False)
        print(dry_run_listing(jobs, set(runner.finished(out, jobs))))
    else:
        _execute(study, study_file.parent, out, device)


@app.command()
def serve(folder: Folder, port: Port = None) -> None:
    """Open a study's dashboard, on this machine only."""
    from cognates.precompute.store.manifest import read_manifest

    read_manifest(folder)
    with ExitStack() as stack:
        _wait(_open_dashboard(folder, choose_port(port), stack))


@app.command()
def substitute(
    sae_a: Sae,
    sae_b: Sae,
    a: Annotated[int, typer.Option(help="The first SAE's feature, which is ablated.")],
    b: Annotated[int, typer.Option(help="The second SAE's feature, which stands in.")],
    text: Annotated[str, typer.Option(help="The text to test on.")],
    as_json: Json = False,
    model: Model = None,
    hook: HookName = None,
    device: Device = None,
) -> None:
    """Swap one feature for another wherever it fires in a text."""
    from cognates.app.summary import live_report
    from cognates.precompute import load_sae
    from cognates.precompute.live import LiveTest

    result = LiveTest(load_sae(sae_a), load_sae(sae_b), (sae_a, sae_b), model, hook, device).run(a, b, text)
    if not result.score.contexts:
        _say(f"Feature {a} does not fire on this text after its first token, so there is nothing to score.")
    fields = {
        **result.score._asdict(),
        "random": result.random and result.random._asdict(),
        **{name: getattr(result, name) for name in ("tokens", "activations_a", "activations_b")},
    }
    print(json.dumps(fields, indent=1) if as_json else live_report(result))


@app.command()
def inspect(sae: Sae, as_json: Json = False) -> None:
    """Show how an SAE is read: its architecture, sizes, model and hook."""
    from cognates.precompute import load_sae

    dictionary = load_sae(sae)
    names = [
        "architecture",
        "width",
        "dimension",
        "k",
        "model",
        "revision",
        "hook",
        "prepend_bos",
        "centred",
        "normalisation",
    ]
    fields = {"format": "sae_lens"} | {name: getattr(dictionary, name) for name in names}
    print(json.dumps(fields, indent=1) if as_json else "\n".join(f"{key:14}{value!r}" for key, value in fields.items()))


@app.command()
def query(
    folder: Folder,
    sql: Annotated[str, typer.Argument(help="One SELECT statement.")],
    output_format: Annotated[Literal["table", "csv", "json"], typer.Option("--format")] = "table",
) -> None:
    """Run SQL on a study's tables."""
    from cognates.app import output
    from cognates.precompute import open_study

    table = open_study(folder).arrow(sql)
    text = {"table": output.as_text, "csv": output.as_csv, "json": output.as_json}[output_format](table)
    print(text, end="" if output_format == "csv" else "\n")


class _Stderr(logging.Handler):
    """Looks up stderr at each message, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(self.format(record))


def main() -> None:
    log, handler = logging.getLogger("cognates"), _Stderr()
    handler.setFormatter(logging.Formatter("Note: %(message)s"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG if os.environ.get("COGNATES_DEBUG") else logging.WARNING)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # tokens can be in any script
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # SIGTERM as for Ctrl-C, so that the dashboard's process and the study's lock are let go.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app()
    except InputError as error:
        _say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        _say(f"Error: {error}. Check the disk's space and permissions, and run again: finished jobs are kept.")
        sys.exit(1)
