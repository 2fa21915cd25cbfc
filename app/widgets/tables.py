"""A table whose rows can be clicked."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import streamlit as st

from cognates.app.widgets import tokens


def clickable(
    table: pd.DataFrame, columns: Mapping[str, Any], key: str, clicked: Callable[[pd.Series], None], height: int = 283
) -> None:
    """Columns that hold nothing are left out, and lists of tokens become text. `key` must change with the rows."""

    def selected() -> None:
        for row, _ in st.session_state[key].selection.cells:
            clicked(table.astype(object).iloc[row])  # as objects, so that whole numbers stay whole

    shown = table[list(columns)].dropna(axis=1, how="all")
    for name in shown.columns[shown.columns.str.startswith("tokens")]:
        shown[name] = shown[name].map(tokens.listed)
    st.dataframe(
        shown,
        column_config=columns,
        hide_index=True,
        height=height,
        placeholder="",
        key=key,
        on_select=selected,
        selection_mode="single-cell",
    )
