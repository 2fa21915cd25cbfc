"""A study in a notebook, and the sentences that it shares with the terminal."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cognates.core.swaps.verdicts import REASONS
from cognates.precompute import InputError, compare, open_study
from cognates.precompute.findings import partners, reasons
from support import tiny

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parents[2] / "studies" / "version-1-project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return open_study(folder / "study")


def test_a_displayed_study_says_how_many_hold_why_the_rest_fail_and_how_sure_that_is(study):
    verdicts = study.sql("FROM verdicts JOIN features USING (dictionary, feature)")
    holding, failing = (verdicts[verdicts.reason.isna() == holds] for holds in (True, False))
    for shown in (repr(study), study._repr_html_()):
        assert f"144 features of tiny-s0, tiny-s1 and tiny-s2 are {len(holding)} reproducible" in shown
        assert f"could not be tested hold {failing.mass.sum() / verdicts.mass.sum():.0%} of all" in shown
        assert all(f"{n} {reasons.REASONS[key].counted}" in shown for key, n in failing.reason.value_counts().items())
        assert f"sure for {verdicts.sure.sum()} of {verdicts.passed.count()} tested features" in shown
        assert f"including {holding.sure.sum()} of the reproducible" in shown
    assert set(reasons.REASONS) == set(REASONS)


def test_the_frames_are_the_views_with_descriptions(study):
    for found, view, key in (
        (study.verdicts(), "verdicts", ["dictionary", "feature"]),
        (study.partners(), "partners", ["source", "feature_a", "target"]),
        (study.pairs(method="mnn"), "matches WHERE method = 'mnn'", ["source", "target", "rank"]),
    ):
        stored = study.sql(f"FROM {view} ORDER BY {', '.join(key)}")
        assert found[stored.columns].astype(stored.dtypes).equals(stored)
    words = study.sql("FROM features").set_index(["dictionary", "feature"]).description
    for found in (study.partners("tiny-s1", np.array([7, 3])), study.pairs("tiny-s1", "tiny-s2")):
        row = found.iloc[-1]
        assert (row.description_a, row.description_b) == (
            words["tiny-s1", row.feature_a],
            words["tiny-s2", row.feature_b],
        )
    assert study.verdicts(features=3)[["dictionary", "feature"]].to_numpy().tolist() == [["tiny-s0", 3]]
    passed = study.partners().groupby(["source", "feature_a"]).passes.sum()
    assert passed.tolist() == study.verdicts().passed.dropna().tolist()


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("verdicts", ["tiny"], "no dictionary 'tiny'. Choose among: tiny-s0"),
        ("verdicts", [3], "no dictionary 3"),
        ("partners", ["tiny-s0", [3, 48]], "no feature 48"),
        ("save_figure", ["verdicts", "a.eps"], "Use one of: .pdf"),
        ("save_figure", ["verdict", "a.pdf"], "Choose among: families"),
        ("figures", [None, "3,7"], "Give whole numbers from 0 to 47"),
        ("pairs", ["tiny-s1", "tiny-s0"], "in this order: tiny-s0, tiny-s1;"),
        ("pairs", [None, None, "best"], "Its matchers are: greedy"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_right_ones(study, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(study, method)(*arguments)


def test_the_figures_draw_the_tables(study):
    chosen = study.partners("tiny-s1").feature_a.unique()[:10]
    figures, rows = study.figures("tiny-s1", chosen), study.partners("tiny-s1", chosen)
    assert list(figures) == ["families", "partners", "verdicts", "reasons", "matchers"]
    assert [len(trace.x) for trace in figures["partners"].data] == [rows.passes.sum(), (~rows.passes).sum()]
    for trace in figures["partners"].data:
        drawn = rows.iloc[trace.y][["low", "swap", "high"]].clip(lower=-0.5).to_numpy().T
        assert drawn == pytest.approx(
            np.stack([trace.x - trace.error_x.arrayminus, trace.x, trace.x + trace.error_x.array])
        )
    verdicts, (by_count, by_mass) = study.verdicts("tiny-s1"), figures["reasons"].data
    own = [verdicts[verdicts.reason == term.replace(" ", "_")] for term in by_count.y]
    assert by_count.x == pytest.approx([len(one) / 48 for one in own])
    assert by_mass.x == pytest.approx([one.mass.sum() / verdicts.mass.sum() for one in own])


def test_a_sentence_gives_each_partner_and_never_rounds_a_swap_to_the_mark(study):
    rows = partners.evidence(study, "tiny-s0", [study.partners().feature_a[0]]).assign(
        feature_a=7,
        feature_b=pd.array([1203, 5]),
        swap=[0.503, 0.2],
        passes=[True, False],
        low=[0.41, 0.1],
        high=[0.6, 0.3],
        contexts=[256, 8],
    )
    rows = rows.assign(verdict="partial", sure=False, reason="regrouped", mark=0.5, group_b=[None, np.array([5, 9, 2])])
    assert partners.sentence(study, rows).partition(f" at {tiny.HOOK}, ")[2] == (
        "feature 1203 of tiny-s1 restores 0.503 of its effect on the logits (95% interval 0.410 to 0.600, 256 contexts)"
        " and feature 5 of tiny-s2 restores 0.200 (0.100 to 0.300, 8 contexts), against a pass mark of 0.500. The "
        "verdict is not sure, since an interval holds the mark. Features 5, 9 and 2 of tiny-s2 do its job together."
    )
    assert partners.sentence(study, rows).startswith("Feature 7 of tiny-s0 is reproduced in 1 of 2 other dictionaries")
    rows.loc[0, ["feature_b", "swap", "low", "high"]] = None
    assert "it has no partner in tiny-s1 and feature 5 of tiny-s2 restores 0.20 of its effect" in partners.sentence(
        study, rows
    )


def test_a_released_study_gives_its_old_verdicts_and_says_what_it_lacks(released):
    stored = released.sql("FROM verdicts")
    assert sorted(released.verdicts().verdict) == sorted(stored.verdict)
    assert (
        f"{(stored.verdict == 'reproducible').sum()} reproducible" in repr(released),
        "from an earlier release" in repr(released),
    ) == (True, True)
    assert "sure for" not in repr(released)
    assert list(released.figures()) == ["families", "verdicts", "matchers"]
    assert (released.partners().empty, released.pairs().empty) == (True, False)


def test_names_stay_text_when_a_study_is_displayed(tmp_path):
    saes = [tiny.save_sae(tmp_path / name, tiny.random_tensors(0)) for name in ("a", "<img src=x>")]
    study = compare(families={"<img src=x>": saes}, weights_only=True, out=tmp_path / "<b>")
    assert "These 2 SAEs have a PW-MCC of 1.000, and share 100%" in repr(study)
    assert [part in study._repr_html_() for part in ("<img", "&lt;img", "&lt;b&gt;")] == [False, True, True]
    assert (study.verdicts().empty, list(study.figures())) == (True, ["families"])
    assert isinstance(study.pairs(), pd.DataFrame)


@pytest.mark.browser
def test_a_figure_is_saved_as_pdf_and_svg_with_no_network(released, tmp_path, monkeypatch):
    browser = tmp_path / "offline-browser"
    offline = '--no-proxy-server --host-resolver-rules="MAP * ~NOTFOUND"'
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    browser.write_text(f'#!/bin/sh\nexec {found} {offline} "$@"\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER_PATH", str(browser))
    assert released.save_figure("verdicts", tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert ">seeds-s0</text>" in released.save_figure(released.figures()["verdicts"], tmp_path / "a.svg").read_text()


@pytest.mark.process
def test_the_manuals_example_runs_and_imports_neither_torch_nor_a_server(study, tmp_path):
    (tmp_path / "my-study").symlink_to(study.root)
    example = re.search(r"```python\n(.*?)```", (DOCS / "running.md").read_text(encoding="utf-8"), re.S)[1]
    script = f"{example}import sys; print(sorted({{'torch', 'streamlit', 'cognates.app'}} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == f"{study!r}\n[]\n"
    assert (tmp_path / "partners.html").exists()
