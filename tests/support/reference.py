"""Write the generated parts of docs/reference.md from the code: `python tests/support/reference.py`."""

import inspect
import re
from collections import Counter
from pathlib import Path

import typer

from cognates import precompute
from cognates.app.cli.main import app
from cognates.precompute.findings import questions
from cognates.precompute.findings.catalogue import CATALOGUE
from cognates.precompute.store import schemas

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
# What a row of each view is.
ROWS = {
    "dictionaries": "a dictionary",
    "quality": "its fit, where inliers leave out outliers",
    "health": "its health check",
    "features": "a feature",
    "sequences": "a sequence of the main text",
    "examples": "a strong firing",
    "range_examples": "a firing in each fifth of the range",
    "fingerprints": "a fingerprint",
    "labels": "a model-written label",
    "imported_labels": "your label",
    "carried_labels": "a partner's label",
    "parent_labels": "a parent's label",
    "neighbours": "the nearest direction, where no matcher looks",
    "cofiring": "two features that fire together",
    "atlas": "a point of a map",
    "concepts": "a hierarchy's concept",
    "probes": "a concept's best feature",
    "probe_texts": "a probed text",
    "probe_activations": "a firing on one",
    "probe_projections": "standard scores, for the maps",
    "comparisons": "two compared dictionaries",
    "shared_features": "their shared features",
    "matches": "a matcher's pair",
    "correspondence": "a transport plan's score",
    "transport": "a cell with 0.5% of either feature",
    "roles": "a feature's role in it",
    "substitutions": "a pair's swap, and its R on fixed contexts",
    "ranked_scores": "a matcher's pair on fixed contexts",
    "controls": "a control pair",
    "case_studies": "a pair's strongest context",
    "screening": "a matcher's screening",
    "metrics": "a score of its top `k` pairs, or of all at 0",
    "intervals": "the same over seeds",
    "differences": "two matchers' difference",
    "sweeps": "one varied setting",
    "peers": "whether B judges A",
    "verdicts": "a verdict",
    "partners": "a partner and its test",
    "feature_tests": "a test on demand",
    "reproducibility": "a family's figure",
    "family_differences": "two families' difference",
    "ladders": "a rung",
    "stability": "counts of stable features",
    "stability_baselines": "the same for a baseline",
    "atomicity": "a feature's stability",
    "splits": "a child by direction",
    "fates": "a parent by direction",
    "split_tests": "a parent's finding. Only old studies fill the five columns before `finding`",
    "stand_ins": "a child that does its job",
    "split_examples": "a parent's held-out firing",
    "transfers": "a feature in other data or another model",
    "transfer_summaries": "their summary",
    "simulations": "an atom against a feature",
    "diffs": "what an SAE sees of two models",
    "changes": "a feature's change",
    "change_examples": "where it differs most",
    "bases": "two tensors' basis",
    "survival": "a feature's swap in the next layer or model",
    "successors": "a feature that may continue it",
    "chains": "a layer or checkpoint in order",
    "lineages": "a feature followed through those",
    "attribution_tasks": "a task",
    "attributions": "a top feature",
    "attribution_sets": "a set's effect",
    "attribution_partners": "a top feature's partner",
    "attribution_examples": "its strongest prompt",
    "pass_marks": "a family's mark",
}


def _code(names):
    return f"`{', '.join(names)}`"


def commands():
    """List each command with its own options, and then those that several take."""
    every = typer.main.get_command(app).commands
    options = {
        name: [(one.opts[0], one.help) for one in command.params if one.opts[0].startswith("--")]
        for name, command in every.items()
    }
    uses = Counter(option for listed in options.values() for option in listed)
    for name, command in every.items():
        arguments = [one.name.upper() for one in command.params if not one.opts[0].startswith("--")]
        shared = [flag for flag, help_ in options[name] if uses[flag, help_] > 1]
        yield f"**`{' '.join(['cognates', name, *arguments])}`** {inspect.cleandoc(command.help).splitlines()[0]}"
        yield from [f"It takes the shared options `{' '.join(shared)}`."] * bool(shared)
        own = [f"- `{flag}`: {help_}" for flag, help_ in options[name] if uses[flag, help_] == 1]
        yield from ["", *own, ""] if own else [""]
    yield from ("These are the shared options.", "")
    yield from (f"- `{flag}`: {help_}" for (flag, help_), count in uses.items() if count > 1)


def python():
    for name in precompute.__all__:
        if inspect.isfunction(function := getattr(precompute, name)):
            # `command` is only for the command line to pass.
            given = [one for one in inspect.signature(function).parameters.values() if one.name != "command"]
            names = [
                "*" * (one.kind == one.VAR_POSITIONAL) + "**" * (one.kind == one.VAR_KEYWORD) + one.name
                for one in given
            ]
            yield f"- `{name}({', '.join(names)})`"


def views():
    for name, table in schemas.TABLES.items():
        others = [column for column in table.schema.names if column not in table.key]
        yield f"- `{name}`: {ROWS[name]}. **{_code(table.key)}**, {_code(others)}"


def json():
    return (f"- `{key}`: {_code(table.columns)}" for key, table in questions.TABLES.items())


def columns():
    """List the common columns that a view has too."""
    stored = {name for table in schemas.TABLES.values() for name in table.schema.names}
    # The first two have tables in the guides, and the others mean other things in some views.
    apart = {"verdict", "reason", "matched", "label", "partner", "rank", "cosine", "source", "target"}
    return (f"- `{name}`: {one.meaning}" for name, one in CATALOGUE[""].items() if name in stored - apart)


def page():
    def written(found):
        lines = {part.__name__: part for part in (commands, python, views, json, columns)}[found[1]]()
        return "\n".join([f"<!-- generated: {found[1]} -->", *lines, "<!-- end -->"])

    return re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", written, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
