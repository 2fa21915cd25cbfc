"""The commands on an existing study."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from cognates.app.cli.options import Device, Dtype, Encoding, Folder, Port
from cognates.app.cli.terminal import open_dashboard, show, wait
from cognates.app.dashboard.server import choose_port


def serve(folder: Folder, port: Port = None) -> None:
    """Open a study's dashboard, on this machine only.

    \b
    Example: cognates serve cognates-demo
    """
    from cognates.precompute.store.manifest import read_manifest

    read_manifest(folder)
    with ExitStack() as stack:
        wait(open_dashboard(folder, choose_port(port), stack))


def query(
    folder: Folder,
    sql: Annotated[str, typer.Argument(help="One SELECT statement.")],
    output_format: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="table, csv or json.")
    ] = "table",
) -> None:
    """Run SQL on a study's tables.

    \b
    Example: cognates query cognates-demo "FROM verdicts LIMIT 5" --format csv
    """
    from cognates.app.cli import output
    from cognates.precompute import open_study

    table = open_study(folder).arrow(sql)
    text = {"table": output.as_text, "csv": output.as_csv, "json": output.as_json}[output_format](table)
    if output_format == "csv" and not sys.stdout.isatty():
        sys.stdout.write(text)  # a file or a program gets the cells as they are
    else:
        show(text.replace("\r\n", "\n").removesuffix("\n"))


def probe(
    folder: Folder,
    hierarchy: Annotated[str, typer.Argument(help="A file, or plants-and-animals, new-york, graph-theory or cities.")],
    device: Device = None,
    dtype: Dtype = None,
    encoding: Encoding = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take out the added hierarchy of this name.")] = False,
) -> None:
    """Find a hierarchy's concepts in a study's dictionaries, without training them again.

    \b
    Example: cognates probe cognates-demo my-concepts.json
    """
    from cognates.app.cli.summary import probe_report
    from cognates.precompute import open_study
    from cognates.precompute.api.removing import remove_hierarchy

    study = open_study(folder)
    if remove:
        show(remove_hierarchy(study, hierarchy))
        return
    from cognates.precompute.api.additions import add_hierarchy

    name = add_hierarchy(study, hierarchy, device, encoding, dtype)
    show(probe_report(open_study(folder), name))


def atlas(folder: Folder, device: Device = None) -> None:
    """Add the map of features to a study that lacks it, as a comparison of weights does.

    \b
    Example: cognates atlas cognates-compare
    """
    from cognates.precompute import open_study
    from cognates.precompute.api.additions import add_atlas

    add_atlas(open_study(folder), device)
    show(f"The atlas is in {folder}")


def report(
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option(help="The file to write. The default is the folder's name with .html.")
    ] = None,
) -> None:
    """Write the findings, and the settings behind them, as one HTML file that needs nothing else.

    \b
    Example: cognates report cognates-demo --out findings.html
    """
    from cognates.precompute import open_study

    show(open_study(folder).report(out))


def restore(
    folder: Folder,
    number: Annotated[int | None, typer.Argument(help="Which one, as clean lists them. By default the latest.")] = None,
) -> None:
    """Bring back a study that a later run into its folder displaced. The later one is kept in turn.

    \b
    Example: cognates restore cognates-compare
    """
    from cognates import precompute

    show(f"Restored in {folder}: {precompute.restore(folder, number).manifest.origin}")


def clean(
    folder: Folder, yes: Annotated[bool, typer.Option("--yes", help="Remove them, instead of listing them.")] = False
) -> None:
    """List the results of earlier settings in a study's folder, with their size, and remove them if told to.

    \b
    Example: cognates clean cognates-compare --yes
    """
    from cognates import precompute

    show(precompute.clean(folder, yes).summary)


COMMANDS = (serve, query, probe, atlas, report, restore, clean)
