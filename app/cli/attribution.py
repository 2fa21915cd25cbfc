"""The `attribute` command."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from cognates.app.cli.options import Corpus, Device, Dtype, Encoding, HookName, Model, NoServe, Port, TextColumn
from cognates.app.cli.studies import port_to_serve
from cognates.app.cli.terminal import command_line, open_dashboard, resumable, show, wait


def attribute(
    saes: Annotated[list[str], typer.Argument(help="Checkpoints. The first one's features are the finding.")],
    prompts: Annotated[
        str, typer.Option(metavar="FILE", help="A table of prompts and answers, or verb-agreement, pronouns or tense.")
    ],
    top: Annotated[int | None, typer.Option(min=1, help="How many features to take. The default is 5.")] = None,
    features: Annotated[
        str | None, typer.Option(metavar="LIST", help="Take these of the first SAE: 3,17,400-402, or a file.")
    ] = None,
    out: Annotated[Path, typer.Option(help="A new folder, or a study of these SAEs.")] = Path("cognates-attribute"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON. Serves nothing.")] = False,
    no_serve: NoServe = False,
    model: Model = None,
    hook: HookName = None,
    corpus: Corpus = None,
    text_column: TextColumn = None,
    encoding: Encoding = None,
    tokens: Annotated[int | None, typer.Option(min=1, help="Tokens of text on which partners are found.")] = None,
    port: Port = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Find the features that carry a behaviour, and say whether their partners carry it in every other SAE.

    \b
    Example:
      cognates attribute saes/seed0 saes/seed1 --prompts my-prompts.csv
    """
    from cognates import precompute
    from cognates.app.cli.summary import attribution_json, attribution_summary

    port = port_to_serve(port, not (no_serve or as_json))
    with resumable():
        found = precompute.attribute(
            *saes,
            prompts=prompts,
            top=top,
            features=features,
            out=out,
            model=model,
            hook=hook,
            corpus=corpus,
            tokens=tokens,
            text_column=text_column,
            encoding=encoding,
            device=device,
            dtype=dtype,
            command=command_line(),
        )
    show((attribution_json if as_json else attribution_summary)(found, found.task))
    if port:
        with ExitStack() as stack:
            wait(open_dashboard(out, port, stack))


COMMANDS = (attribute,)
