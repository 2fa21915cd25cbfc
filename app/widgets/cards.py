"""A feature, a pair's scores and the dictionaries' quality, as several pages show them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from cognates.app import glossary
from cognates.app.glossary import HELP
from cognates.app.queries import features
from cognates.app.widgets import choices, notices, show, tokens
from cognates.app.widgets.notices import literal
from cognates.app.widgets.show import decimal
from cognates.precompute.store.reader import StudyReader
from cognates.precompute.wording import rounded

SCORE_NAMES = {
    "cosine": "Cosine",
    "recovery": "R",
    "swap": "Swap",
    "alpha": "Alpha",
    "crossfit_recovery": "Cross-fitted R",
    "contexts": "Contexts",
}
_VERDICTS = {"untested": "Too few contexts for a verdict.", "dead": ""}


def verdict(found: pd.Series) -> str:
    if pd.isna(found.verdict):
        return ""
    passes = f"Its partner passes in {rounded(found.passed, 0)} of {found.others} other dictionaries."
    return _VERDICTS.get(found.verdict, passes)


def feature(study: StudyReader, dictionary: str, number: int, side: str | None = None) -> None:
    title = f"{f'{side}: ' if side else ''}{literal(dictionary)}, feature {number}"
    choices.link("feature", title, dictionary=dictionary, feature=number)
    found = features.feature(study, dictionary, number)
    if found is None or pd.isna(found.firings):
        notices.missing(study, "examples")
        return
    if not found.firings:
        st.caption("It never fires on the main text.")
        return
    of_texts = found.promoted is None  # an embedding model has no next token to promote
    unit = "texts" if of_texts else "tokens"
    st.caption(f"Fires on {found.frequency:.2%} of {unit} ({found.firings:,} times). {verdict(found)}")
    lists = {"words": found.tokens} if of_texts else {"promotes": found.promoted, "suppresses": found.suppressed}
    rows = [(label, tokens.chips(values)) for label, values in lists.items()]
    st.html(
        tokens.lines(rows + tokens.example_lines(features.examples(study, dictionary, number), found.peak, side or "A"))
    )


def scores(values: Mapping[str, Any]) -> None:
    shown = [name for name in SCORE_NAMES if name in values]
    for column, name in zip(st.columns(len(SCORE_NAMES)), shown, strict=False):
        column.metric(SCORE_NAMES[name], rounded(values[name], 0 if name == "contexts" else 3), help=HELP[name])
    flag_alpha(values.get("alpha"))


def flag_alpha(alpha: float | None) -> None:
    if alpha is not None and alpha < 0:
        st.warning(glossary.NEGATIVE_ALPHA)


def quality(dictionaries: pd.DataFrame) -> None:
    columns = {
        "dictionary": "Dictionary",
        "architecture": "Type",
        "layer": "Layer",
        "width": "Width",
        "explained_variance_inliers": decimal("Expl. variance", "Centred, without the outlier tokens."),
        "explained_variance": decimal("With outliers", "Centred, on all tokens. Outliers are easy, and inflate it."),
        "explained_variance_uncentred": decimal("Uncentred", "On all tokens, about zero instead of their mean."),
        "outlier_share": decimal("Outliers", "Tokens with over five times the median norm.", "percent"),
        "outlier_mass": decimal("Their mass", "The outliers' share of all activation.", "percent"),
        "l0": decimal("L0", "Features active on a token.", "%.1f"),
        "dead_share": decimal("Dead", "Features that never fire on text that was not trained on.", "percent"),
        "loss_recovered": decimal(
            "Loss recovered", "From zeroing the hook (0) to the clean model (1), on about 1,000 tokens."
        ),
        "cosine": decimal("Cosine", "Between a token's stream and its reconstruction."),
    }
    # In words, since the table has no room for them.
    model, hook = dictionaries.model.astype("string"), dictionaries.hook.astype("string")
    sites = model.fillna("an unknown model") + (" at " + hook).fillna("")
    if sites.nunique() > 1:
        readers = dictionaries.dictionary.groupby(sites, sort=False).unique()
        st.caption(literal(" ".join(f"{', '.join(names)}: {site}." for site, names in readers.items())))
    elif model.notna().any():
        st.caption(literal(f"All read {sites.iloc[0]}."))
        del columns["layer"]
    show.table(dictionaries.drop(columns="path"), columns, "quality")
