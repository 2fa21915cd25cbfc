"""The commands on checkpoints."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from cognates.app.commands.options import (
    Device,
    HookName,
    Json,
    Model,
    Sae,
)
from cognates.app.commands.terminal import say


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
        say(f"Feature {a} does not fire on this text after its first token, so there is nothing to score.")
    fields = {
        **result.score._asdict(),
        "random": result.random and result.random._asdict(),
        **{name: getattr(result, name) for name in ("tokens", "activations_a", "activations_b")},
    }
    print(json.dumps(fields, indent=1) if as_json else live_report(result))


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


COMMANDS = (substitute, inspect)
