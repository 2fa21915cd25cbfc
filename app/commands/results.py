"""The commands on an existing study."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Annotated, Literal

import typer

from cognates.app.commands.options import (
    Folder,
    Port,
)
from cognates.app.commands.terminal import open_dashboard, wait
from cognates.app.server import choose_port


def serve(folder: Folder, port: Port = None) -> None:
    """Open a study's dashboard, on this machine only."""
    from cognates.precompute.store.manifest import read_manifest

    read_manifest(folder)
    with ExitStack() as stack:
        wait(open_dashboard(folder, choose_port(port), stack))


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


COMMANDS = (serve, query)
