"""What the rows of an array stand for: each item's text, and its group."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cognates.core.errors import InputError
from cognates.precompute.inputs.files.columns import Columns, Row, cell_text
from cognates.precompute.inputs.files.decoding import read_lines
from cognates.precompute.inputs.files.tables import read_table, rows_of
from cognates.precompute.inputs.text.documents import layout_of

SHOWN_CHARACTERS = 1000
_STAND_INS = ("name", "label", "title", "caption", "sequence", "path", "file", "item", "id", "group")


class Items(NamedTuple):
    origin: str  # for messages
    texts: list[str]
    groups: list[Any]  # None for an item that is a group by itself

    def first(self, count: int) -> "Items":
        """Drop the blank lines that follow the last item."""
        if any(self.texts[count:]) or any(group is not None for group in self.groups[count:]):
            return self
        return Items(self.origin, self.texts[:count], self.groups[:count])


def _columns(column: str | None) -> Columns:
    cure = "Name the one to show with --text-column, or as text.column in a study file."
    return Columns((column or "text",), ("group",), cure, last_resorts=() if column else _STAND_INS)


def _text(cell: object, place: str) -> str:
    if pd.api.types.is_scalar(cell) and not isinstance(cell, str | bytes):
        return "" if pd.isna(cell) else str(cell)
    return cell_text(cell, place)[:SHOWN_CHARACTERS]


def _of_rows(rows: Iterable[Row], origin: str) -> Items:
    found = [(_text(text, place), _text(group, place) or None) for place, (text, group) in rows]
    return Items(origin, [text for text, _ in found], [group for _, group in found])


def read_items(files: Sequence[Path], column: str | None = None, encoding: str | None = None) -> Items:
    """Read tables with a `text` and perhaps a `group`, or text files with one item a line."""

    def rows(path: Path) -> Iterable[Row]:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Give a table or a text file with one item a row.")
        if (layout := layout_of(path, column, encoding)) == "text":
            return (Row(str(path), (line, None)) for line in read_lines(path, None, encoding))
        return read_table(path, _columns(column), None, layout, encoding)

    return _of_rows((row for path in files for row in rows(path)), str(files[0]))


def items_in_memory(given: Any, column: str | None = None) -> Items:
    """Take a DataFrame, a mapping of columns, or a list of texts or of records."""
    try:
        table = pd.DataFrame(given).rename(columns=str) if isinstance(given, Mapping | pd.DataFrame) else None
        records = (
            table.to_dict("records") if table is not None else given.tolist() if hasattr(given, "tolist") else given
        )
        placed = [(f"Item {number}", record) for number, record in enumerate(records)]
    except (TypeError, ValueError) as error:
        raise InputError(f"items cannot be read ({error}). Give a file, a DataFrame or a list of texts.") from error
    return _of_rows(rows_of(placed, _columns(column), "items"), "items")
