"""The registry of questions and the catalogue of columns reach every outlet."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from cognates.app.cli.summary import summary, summary_json
from cognates.precompute import InputError
from cognates.precompute.findings import questions
from cognates.precompute.findings.catalogue import CATALOGUE, columns
from cognates.precompute.findings.column import written
from cognates.precompute.findings.question import Heading, Question, Rows, Table
from cognates.precompute.findings.report import write_report


def test_a_new_question_reaches_the_terminal_json_the_report_and_a_notebook(study, monkeypatch, tmp_path):
    rows = pd.DataFrame({"feature": [1234.0, None], "outlier_mass": [0.256, 0.5]})
    table = Table(lambda _: rows, columns("feature outlier_mass"))
    question = Question(
        lambda _: ["An <answer>."],
        tables={"new": table},
        report=lambda _: [Heading("A <section>"), Rows(rows, table.columns)],
        glance=lambda _: ["An <answer>.", Rows(rows, table.columns)],
    )
    monkeypatch.setattr(questions, "QUESTIONS", (question,))
    monkeypatch.setitem(questions.TABLES, "new", table)
    assert summary(study).startswith("An <answer>.\n\nFeature  Their mass\n1234     25.6%\nn/a      50.0%")
    assert json.dumps(json.loads(summary_json(study, 0, 0))["new"][0]) == '{"feature": 1234, "outlier_mass": 0.256}'
    assert study.table("new").feature.dtype == "Int64"
    report = write_report(study, tmp_path / "report.html").read_text(encoding="utf-8")
    for part in ("<p>An &lt;answer&gt;.", "<h2>A &lt;section&gt;", "<th>Their mass", "<td>25.6%"):
        assert part in report


@pytest.mark.parametrize("key", questions.TABLES)
def test_a_table_has_the_columns_that_it_declares_under_distinct_titles(study, key):
    declared = questions.TABLES[key].columns
    assert set(declared) <= set(study.table(key))
    assert len({column.title for column in declared.values()}) == len(declared)


def test_an_unknown_table_is_refused_with_the_known_ones(study):
    with pytest.raises(InputError, match=r"no table 'family'\. Choose among: .*families"):
        study.table("family")


def test_every_meaning_is_a_sentence():
    meanings = [column.meaning for topic in CATALOGUE.values() for column in topic.values()]
    assert [meaning for meaning in meanings if meaning[0].islower() or not meaning.endswith(".")] == []


def test_a_label_is_marked_with_its_kind_in_its_own_column():
    rows = pd.DataFrame({"label": ["a” · b | c", "x", None], "label_kind": ["carried", "imported", None]})
    shown = written(rows.assign(description="war | peace"), columns("label description"))
    assert shown.to_dict("list") == {"Label": ["carried “a” · b | c”", "“x”", "n/a"], "Fires on": ["war | peace"] * 3}


def test_the_terminal_loads_no_library_for_figures_pages_or_models(study):
    script = f"""import sys
from cognates.app.cli.summary import summary, summary_json
from cognates.precompute import open_study
study = open_study({str(study.root)!r})
summary(study)
loaded = {{"torch"}} & set(sys.modules)
summary_json(study, 0, 0)  # only a run prints it, and a run has torch
print(sorted(loaded | {{"plotly", "streamlit"}} & set(sys.modules)))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
