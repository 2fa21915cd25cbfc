"""Write docs/columns.md from the catalogue: `python tests/support/column_tables.py`."""

from pathlib import Path

from cognates.precompute.findings.questions import TABLES

PAGE = Path(__file__).parents[2] / "docs" / "columns.md"
_TYPES = {"id": "integer", "count": "integer", "real": "number", "share": "share", "flag": "boolean", "text": "text"}
_OPENING = """# The summary's columns

<!-- Written by tests/support/column_tables.py from precompute/findings/catalogue.py. -->

Each table below is a key of [`--json`](summary.md#json), and is what `study.table(key)` returns in
[a notebook](notebooks.md). Programs get the column's name. The terminal, the dashboard and the report show its title. A
share runs from 0 to 1, and is shown as a percentage. A table may also have further columns of [its view](tables.md).
"""


def page():
    lines = [_OPENING]
    for key, table in TABLES.items():
        lines += [f"## `{key}`\n", "| column | title | type | meaning |", "|---|---|---|---|"]
        for name, column in table.columns.items():
            lines.append(f"| `{name}` | {column.title} | {_TYPES[column.format.type]} | {column.meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
