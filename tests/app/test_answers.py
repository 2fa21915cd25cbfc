"""What `compare` ends with: its sentences, its JSON and its gate."""

import json
import shlex
from pathlib import Path

import pytest

from cognates.app.cli import studies
from cognates.precompute import open_study
from support import tiny
from support.planted_seeds import save_seed

MANUAL = Path(__file__).parents[2] / "docs" / "reference.md"


@pytest.fixture(scope="module")
def command(tmp_path_factory, model, corpus):
    """All of its runs share a folder, and so their work."""
    folder = tmp_path_factory.mktemp("answers")
    saes = [save_seed(folder / name, model, seed, 0.7, killed=[5]) for seed, name in enumerate("ab")]
    saes = [f"{sae}::checked=true" for sae in saes]  # planted dictionaries reconstruct badly
    return "compare", *saes, "--corpus", corpus, "--tokens", 512, "--no-benchmark", "--out", folder / "my study"


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    monkeypatch.setattr(studies, "open_dashboard", lambda *_: pytest.fail("It served."))


def prose(printed):
    return " ".join(printed.partition("Next, ")[0].split())


def test_a_run_ends_on_its_headline_its_table_and_the_next_command_and_the_json_says_the_same(cli, command):
    text, record = cli(*command, "--no-serve").out, json.loads(cli(*command, "--json").out)
    study = open_study(command[-1])
    assert prose(text).startswith(" ".join(record["summary"][:2]))
    assert prose(text).endswith(" ".join(" ".join(record["cautions"]).split()))
    assert text.index("Not reproduced  Dead") < text.index(record["next"])
    assert shlex.split(record["next"]) == ["cognates", "serve", str(study.root)]
    assert (record["schema_version"], record["settings"].keys()) == (1, study.manifest.settings.keys())
    assert (record["gate"], record["errors"], record["features"], record["jobs"]["computed"]) == (None, [], [], 0)
    stored = study.sql("FROM reproducibility").iloc[0]
    assert [record["families"][0][key] for key in ("share", "low", "high")] == stored[["share", "low", "high"]].tolist()
    assert {row["reason"]: row["features"] for row in record["reasons"]} == dict(study.verdicts().reason.value_counts())
    assert [row["sure"] for row in record["verdicts"]] == study.verdicts().groupby("dictionary").sure.sum().tolist()
    assert [key for key in record if f"`{key}`" not in MANUAL.read_text(encoding="utf-8")] == []
    assert record["cautions"]  # planted dictionaries reconstruct badly


def test_the_gate_is_on_the_familys_figure(cli, command):
    share = json.loads(cli(*command, "--json").out)["families"][0]["share"]
    assert cli(*command, "--fail-under", share).status == 0
    done = cli(*command, "--fail-under", share + 0.001, "--json")
    assert (done.status, f"{share:.1%} of these 2 SAEs' features" in done.err) == (3, True)
    assert json.loads(done.out)["gate"] == {
        "measure": "reproducibility",
        "family": "a + b",
        "value": pytest.approx(share),
        "threshold": share + 0.001,
        "passed": False,
        "doubtful": [],
        "related": [],
        "claim": f"{share:.1%} of these 2 SAEs' features are found again in another seed",
    }


def test_each_chosen_feature_gets_a_sentence_and_the_gate_counts_them(cli, command):
    cli(*command, "--no-serve")
    full = open_study(command[-1]).partners("a")
    good, bad = full[full.passes].iloc[0], full[~full.passes].iloc[0]
    chosen = "--features", f"{good.feature_a},{bad.feature_a},5"
    done = cli(*command, *chosen, "--fail-under", 0.34)
    assert (done.status, cli(*command, *chosen, "--fail-under", 0.33).status) == (3, 0)
    said = " ".join(json.loads(cli(*command, *chosen, "--json").out)["summary"])
    assert said.startswith("1 of 3 chosen features of a is reproducible.")
    assert f"Feature {good.feature_a} of a is reproducible" in said
    assert f"Feature {bad.feature_a} of a is not reproduced" in said
    assert f"feature {good.feature_b} of b restores {good.swap:.2f} of its effect" in said
    assert f"(95% interval {good.low:.2f} to {good.high:.2f}, {good.contexts} contexts)" in said
    assert "Feature 5 of a could not be tested: it never fires" in said
    rows = json.loads(cli(*command, *chosen, "--json").out)["features"]
    assert {row["feature_a"]: row["feature_b"] for row in rows} == {
        good.feature_a: good.feature_b,
        bad.feature_a: bad.feature_b,
        5: None,
    }


def test_with_weights_alone_the_gate_is_on_the_lowest_familys_pw_mcc(cli, tmp_path):
    for name, seed in (("same/a", 0), ("apart/c", 0), ("apart/d", 1)):
        tiny.save_sae(tmp_path / name, tiny.random_tensors(seed))
    near = (tiny.random_tensors(0)["W_dec"] + 0.1 * tiny.random_tensors(1)["W_dec"]).roll(7, 0)
    tiny.save_sae(tmp_path / "same/b", tiny.random_tensors(0) | {"W_dec": near})
    assert cli("compare", "same", "--weights-only", "--fail-under", 0.9).status == 0
    done = cli("compare", "same", "--family", "apart=apart", "--weights-only", "--fail-under", 0.9, "--json")
    record, lowest = json.loads(done.out), open_study("cognates-compare").sql("FROM comparisons").pw_mcc.min()
    assert (done.status, record["gate"]["family"], record["gate"]["value"]) == (
        3,
        "apart",
        pytest.approx(lowest, abs=1e-6),
    )
    assert record["next"] == "cognates compare same --family apart=apart"
    (tmp_path / "s.toml").write_text('weights_only = true\n[[dictionaries]]\npaths = ["apart"]')
    done = cli("run", "s.toml", "--fail-under", 0.9, "--json")
    assert (done.status, json.loads(done.out)["gate"]["measure"]) == (3, "pw_mcc")


@pytest.mark.parametrize(
    ("share", "message"),
    [(30, "such as 0.3 for 30%"), ("nan", "is no share"), (-0.1, "is no share"), (0.3, "nothing to measure")],
)
def test_a_gate_that_means_nothing_is_refused_before_any_work(cli, model, corpus, tmp_path, share, message):
    saes = [
        tiny.save_sae(tmp_path / str(n), tiny.random_tensors(0), model, f"blocks.{n}.hook_resid_post") for n in (0, 1)
    ]
    done = cli("compare", *saes, "--corpus", corpus, "--fail-under", share)
    assert (done.status, message in done.err, (tmp_path / "cognates-compare").exists()) == (2, True, False)


def test_a_failed_job_is_an_error_in_the_json_and_no_verdict_of_the_gate(cli, command, monkeypatch, tmp_path):
    monkeypatch.setattr("cognates.precompute.jobs.verdicts.verdicts.PassMark.run", lambda *_: 1 / 0)
    done = cli(*command[:-1], tmp_path / "out", "--json", "--fail-under", 0)
    record = json.loads(done.out)
    assert (done.status, record["gate"], record["verdicts"], len(record["errors"])) == (1, None, [], 2)
    assert record["next"].startswith("cognates compare")
