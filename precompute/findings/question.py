"""What a question gives to the terminal, JSON, the report, a notebook and the manual. `questions.py` lists them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pandas as pd

from cognates.precompute.findings.column import Columns
from cognates.precompute.store.reader import StudyReader

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Heading(NamedTuple):
    text: str
    level: int = 2


class Rows(NamedTuple):
    rows: pd.DataFrame
    columns: Columns
    folded_under: str = ""  # the title of a long table that opens on a click


class Html(NamedTuple):
    markup: str  # from `tokens`, which escapes users' text


Block: TypeAlias = "str | Heading | Rows | Html | Figure"  # a part of the report; a string is a paragraph
Figures: TypeAlias = "Iterable[tuple[str, Figure]]"


class Table(NamedTuple):
    """Programs get every column that the query returns. People are shown `columns`."""

    query: Callable[[StudyReader], pd.DataFrame]
    columns: Columns


def _nothing(*_: object) -> tuple[()]:
    return ()


class Question(NamedTuple):
    """Every part is optional, and gives nothing for a study that lacks its results.

    `report` and `figures` import their figures when they are called, so that the terminal never loads Plotly.

    Attributes:
        sentences: The answer, which JSON gives, the report opens with, and a notebook displays.
        glance: The paragraphs and small tables that a run always ends on. Without it, a run prints the `sentences`
            of its first question, and the first sentence of each other one while there is room.
        cautions: What a reader must know before trusting the study.
        tables: By their key in `--json`, and in a notebook's `table`.
        report: Its sections of the report.
        figures: A notebook's figures by name, for the dictionary and the features that its user may have named.
        is_asked: If not, the question has no sentences, glance or sections.
        is_across_models: Such a question comes first, unless the study opens on seeds.
    """

    sentences: Callable[[StudyReader], Iterable[str]] = _nothing
    cautions: Callable[[StudyReader], Iterable[str]] = _nothing
    tables: Mapping[str, Table] = {}
    report: Callable[[StudyReader], Iterable[Block]] = _nothing
    figures: Callable[[StudyReader, str, list[int] | None], Figures] = _nothing
    glance: Callable[[StudyReader], Iterable[str | Rows]] = _nothing
    is_asked: Callable[[StudyReader], bool] = lambda _: True
    is_across_models: bool = False
