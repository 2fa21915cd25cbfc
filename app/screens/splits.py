"""What becomes of this feature as the dictionary grows?"""

import pandas as pd
import streamlit as st

from cognates.app.figures.ladders import split_tree
from cognates.app.glossary import HELP
from cognates.app.queries import ladders
from cognates.app.widgets import cards, choices, notices, show
from cognates.app.widgets.notices import literal
from cognates.app.widgets.show import decimal
from cognates.precompute.store.reader import StudyReader
from cognates.precompute.wording import rounded

_NODE = ("node_dictionary", "node")
_FEATURE = {"dictionary": "Dictionary", "feature": "Feature", "tokens": show.words("Fires on", 160)}
_TESTED = {
    "swap_children": decimal("Swap, all children", HELP["swap_children"], "%.2f"),
    "swap_best_child": decimal("Swap, best child", HELP["swap_best_child"], "%.2f"),
}


def _make_root(dictionary: str, feature: int) -> None:
    choices.remember(_NODE, dictionary=dictionary, feature=feature)


def _starting_points(study: StudyReader, ladder: str, smallest: str, search: str) -> pd.DataFrame:
    """Draw the lists, and return the one whose first row is the default root."""

    def listing(table: pd.DataFrame, name: str, columns: dict[str, object]) -> None:
        links = {"feature": table.dictionary}
        show.table(table, _FEATURE | columns, name, links, lambda row: _make_root(row.dictionary, row.feature), 213)

    if search:
        found = ladders.search(study, ladder, search)
        if len(found):
            listing(found, "found", {})
            return found
        st.info("No feature has that number, token or text.")
    clearest, stable = ladders.clearest_splits(study, ladder), ladders.most_stable(study, ladder, smallest)
    left, right = st.columns([3, 2])
    with left:
        st.markdown("**Clearest splits**", help="Swaps are from the held-out text, and the order from the main text.")
        tested = clearest.swap_children.notna().any()
        second = {"second_cosine": decimal("Second child", "Its dot product with the parent.", "%.2f")}
        if len(clearest):
            listing(clearest, "clearest", _TESTED if tested else {"children": "Children"} | second)
        else:
            st.caption("No feature splits on this ladder.")
    with right:
        st.markdown(f"**Most stable features of {literal(smallest)}**")
        if len(stable):
            listing(
                stable, "stable", {"dictionary": None, "retention": decimal("Retention", HELP["retention"], "%.2f")}
            )
    return clearest if len(clearest) else stable


def _node(study: StudyReader, rungs: list[str], dictionary: str, feature: int, is_root: bool) -> None:
    left, right = st.columns([3, 2], gap="medium")
    with left:
        cards.feature(study, dictionary, feature)
    with right:
        st.button("Make this the root", disabled=is_root, on_click=_make_root, args=(dictionary, feature))
        above = rungs[rungs.index(dictionary) + 1 :]
        test = ladders.split_test(study, dictionary, above[0], feature) if above else None
        if test is None:
            return
        together, alone = st.columns(2)
        together.metric("Swap, all children", rounded(test.swap_children), help=HELP["swap_children"])
        alone.metric("Swap, best child", rounded(test.swap_best_child), help=HELP["swap_best_child"])
        st.caption(
            f"Replaced by its {len(test.children)} children in {literal(above[0])}, in {test.contexts} held-out "
            "contexts. A true split scores high together and lower alone; a look-alike scores low on both."
        )
        pair = {"source": dictionary, "target": above[0], "a": feature, "b": test.best_child}
        choices.link("substitution", "Test this split live", **pair, children=",".join(map(str, test.children)))


def _tree(study: StudyReader, table: pd.DataFrame, default: tuple[str, int]) -> None:
    widths = dict(zip(table.dictionary, table.width, strict=True))
    root, feature = choices.feature_from_url(("dictionary", "feature"), widths, default)
    rungs = ladders.chain(table, root)
    nodes = ladders.tree(study, rungs, root, feature)
    if nodes.empty:
        notices.missing(study, "this dictionary's features")
        return
    chosen = choices.feature_from_url(_NODE, {name: widths[name] for name in rungs}, (root, feature))
    st.subheader(f"Feature {feature} of {literal(root)}", anchor=False)
    st.caption(
        "Each feature hangs from its nearest one rung down, with their dot product. It persists with a child over "
        f"0.7, splits with none such but several over 0.3, and is new with no parent over 0.3. Up to "
        f"{ladders.SHOWN_CHILDREN} children are drawn. Click a node for its examples."
    )
    key = f"tree-{(root, feature, chosen)}"

    def clicked() -> None:
        for rung, number in choices.clicked_points(key):
            choices.remember(dictionary=root, feature=feature, node_dictionary=rungs[rung], node=number)

    show.chart(split_tree(nodes, rungs, chosen), "split-tree", key=key, on_select=clicked, selection_mode="points")
    _node(study, rungs, *chosen, is_root=chosen == (root, feature))


def draw(study: StudyReader) -> None:
    if not (study.has("fates") and (names := ladders.names(study))):
        notices.missing_ladder(study)
        return
    left, right = st.columns([1, 2])
    with left:
        ladder = choices.option("Ladder", "ladder", names, clears=("dictionary", "feature", *_NODE))
    with right:
        search = choices.text(
            "Search", "search", "a word, some text or a feature's number", ("dictionary", "feature", *_NODE)
        )
    table = ladders.rungs(study, ladder)
    listed = _starting_points(study, ladder, table.dictionary[0], search)
    _tree(study, table, (listed.dictionary[0], int(listed.feature[0])) if len(listed) else (table.dictionary[0], 0))

    st.subheader("The whole ladder", anchor=False)
    st.caption("What becomes of each rung's live features on the next. Swaps are medians over the features that split.")
    columns = {"source": "From", "target": "To", "persists": "Persist", "splits": "Split", "lost": "Lost", "new": "New"}
    counts = ladders.fate_counts(study, ladder).dropna(axis=1, how="all")
    show.table(counts, columns | _TESTED, "fates")
