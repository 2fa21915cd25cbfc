"""How many features persist across sizes, data and models? Does it hold where the truth is known?"""

from functools import partial

import pandas as pd
import streamlit as st

from cognates.app.figures import ladders as figures
from cognates.app.glossary import HELP
from cognates.app.queries import ladders, overview
from cognates.app.widgets import cards, choices, notices, show
from cognates.app.widgets.notices import literal
from cognates.app.widgets.show import decimal
from cognates.precompute.store.reader import StudyReader
from cognates.precompute.wording import rounded

_AXES = {
    "topic": ("Halves with different topics", "best dot product"),
    "random": ("Random halves", "best dot product"),
    "model": ("Another model", "best correlation"),
}
_SCENARIOS = {
    "independent": "64 independent atoms",
    "hierarchical": "32 parents, each with a child",
    "hierarchical_wide": "128 parents, each with a child",
}
_PAIR = ("axis", "a", "b")


def _sizes(study: StudyReader, ladder: str) -> None:
    table = ladders.stability(study, ladder)
    if table.empty:
        notices.missing_ladder(study)
        return
    left, right = st.columns(2, gap="medium")
    with left:
        threshold = round(choices.slider("Threshold", "threshold", 0.3, 0.95, 0.7, 0.05) * 20) / 20
        st.caption("The share of each dictionary's live features with a direction this close in every larger one.")
        show.chart(figures.stability_curves(table), "stability")
    with right:
        own = table[
            table.dictionary == choices.option("Beside its baselines", "dictionary", list(table.dictionary.unique()))
        ]
        st.caption("The same for ladders that no SAE made. Dotted: when no larger feature may stand for two.")
        show.chart(figures.baseline_curves(own), "baselines")
    at = own[own.threshold == threshold].set_index("kind").reindex(list(figures.KINDS)).dropna(subset="stable")
    columns = {
        "kind": "Directions",
        "stable": decimal(f"Stable at {threshold:g}", "With a direction this close in every larger one.", "percent"),
        "one_to_one": decimal("One to one", "When no larger feature may stand for two.", "percent"),
        "crowded": decimal(
            "By the second best too", "Stable even without the best match: any neighbour would do.", "percent"
        ),
        "own_nearest": decimal(
            "Own nearest neighbour", "The median dot product with the nearest in the same dictionary.", "%.2f"
        ),
    }
    show.table(at.assign(kind=[figures.KINDS[kind][0] for kind in at.index]), columns, "baselines")
    st.caption(
        "Where the second best passes too, a direction appears because its neighbourhood is crowded, not because it "
        "was found again. Gaussian noise has the data's covariance and no features."
    )
    if "kmeans" not in at.index:
        st.caption("k-means comes last in a run, and needs four tokens or texts for each feature of the widest rung.")

    st.subheader("Do common features last?", anchor=False)
    prevalence = ladders.retention_by_prevalence(study, ladder, threshold)
    if prevalence.empty:
        notices.missing(study, "how often features fire")
        return
    st.caption(f"The share that is stable at {threshold:g}, for each eighth of a dictionary's features by prevalence.")
    unit = "texts" if ladders.rungs(study, ladder).hook.isna().all() else "tokens"
    show.chart(figures.prevalence_curves(prevalence, unit), "prevalence")


def _point_clicked(axis: str) -> None:
    for a, b in choices.clicked_points(f"transfer-{axis}"):
        choices.remember(axis=axis, a=a, b=b)


def _scatter(summary: pd.Series, points: pd.DataFrame) -> None:
    title, measure = _AXES[summary.axis]
    st.markdown(f"**{title}**")
    chance = "" if pd.isna(summary.chance) else f" (random directions: {summary.chance:.2f})"
    st.caption(
        f"{summary.features:,} features of {literal(summary.source)} in {literal(summary.target)}. Mean "
        f"{rounded(summary.similarity, 2)}{chance}. Rank correlation {rounded(summary.spearman, 2)} "
        f"[{rounded(summary.low, 2)}, {rounded(summary.high, 2)}]."
    )
    clicked = partial(_point_clicked, summary.axis)
    show.chart(
        figures.transfer_scatter(points, measure),
        f"transfer-{summary.axis}",
        key=f"transfer-{summary.axis}",
        on_select=clicked,
        selection_mode="points",
    )


def _transfer(study: StudyReader, ladder: str) -> None:
    summaries = ladders.transfer_summaries(study, ladder).set_index("axis", drop=False)
    if summaries.empty:
        cure = "Give a ladder of embeddings `data_splits` or `against` in a study file, and use `cognates run`."
        notices.missing(study, "other data or models for this ladder", cure)
        return
    st.caption(
        "Atomicity is a feature's best dot product with the ladder's largest dictionary. A rising cloud means that "
        "atomic features are the ones found again. Intervals are from resampling features. Click a point."
    )
    points = {row.axis: ladders.transfers(study, row.source, row.target) for row in summaries.itertuples()}
    for column, (axis, summary) in zip(st.columns(3), summaries.iterrows(), strict=False):
        with column:
            _scatter(summary, points[str(axis)])
    if len(points.get("model", ())):
        st.subheader("Features that the two models share", anchor=False)
        st.caption("Partners are chosen on half the texts, and their correlation is from the other half.")
        columns = {
            "feature": "A",
            "tokens_a": "A fires on",
            "partner": "B",
            "tokens_b": "B fires on",
            "similarity": decimal("Correlation", "Pearson's r of the two, on texts that did not choose the partner."),
            "atomicity": decimal("Atomicity", HELP["atomicity"]),
        }
        show.table(
            points["model"],
            columns,
            "shared-features",
            {"feature": summaries.source["model"], "partner": summaries.target["model"]},
            lambda row: choices.remember(axis="model", a=row.feature, b=row.partner),
            213,
        )
    if filled := [axis for axis in reversed(points) if len(points[axis])]:
        axis = choices.one_of("axis", filled, filled[0])
        names, best = summaries.loc[axis, ["source", "target"]], points[axis].iloc[0]
        widths = overview.dictionaries(study).width
        for column, name, side, default in zip(
            st.columns(2, gap="medium"), names, "AB", (best.feature, best.partner), strict=True
        ):
            with column:
                cards.feature(study, name, choices.from_url(side.lower(), 0, int(widths[name]) - 1, int(default)), side)


def _simulations(study: StudyReader) -> None:
    if not (scenarios := ladders.scenarios(study)):
        notices.missing(study, "the simulations", "`cognates demo` runs them, as does `[simulations]` in a study file.")
        return
    scenario = choices.option("True atoms", "scenario", scenarios, show=lambda name: _SCENARIOS.get(name, name))
    st.caption(
        "Learned directions against the first 64 true atoms. The commonest are learned first. With parents, each "
        "child is the row under its parent: a column that covers both has mixed them, and two columns have them apart."
    )
    show.chart(figures.simulation_heatmaps(ladders.simulation(study, scenario)), "simulation")


def draw(study: StudyReader) -> None:
    names = ladders.names(study)
    left, right = st.columns([3, 1], vertical_alignment="bottom")
    with left:
        default = "Sizes" if names or not study.has("simulations") else "Simulations"
        section = choices.option(
            "Section",
            "section",
            ["Sizes", "Data and models", "Simulations"],
            default,
            ("ladder", "dictionary"),
            buttons=True,
        )
    if section == "Simulations":
        _simulations(study)
    elif not names:
        notices.missing_ladder(study)
    else:
        # The first ladder that has something for this section.
        preferred = next(
            (name for name in names if section == "Sizes" or len(ladders.transfer_summaries(study, name))), None
        )
        with right:
            ladder = choices.option("Ladder", "ladder", names, preferred, ("dictionary", *_PAIR))
        (_sizes if section == "Sizes" else _transfer)(study, ladder)
