"""A key or an option that would be ignored is refused, and so is a study with nothing to compare."""

import re
from pathlib import Path

import pytest

from cognates.precompute import InputError
from cognates.precompute.store.study_file import parse_study, read_study
from support import tiny
from support.study_files import write_study

LOADED, TRAINED = {"name": "mine", "paths": ["a", "b"]}, {"name": "new", "model": "m", "hook": tiny.HOOK}
LADDER = {"name": "up", "widths": [8], "k": [2]}
DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"dictionaries": [LOADED | {"width": 2048}]}, "in 'mine', width"),
        ({"dictionaries": [LOADED], "defaults": {"steps": 10}}, "in [defaults], steps"),
        ({"dictionaries": [LOADED], "bundled": True}, "bundled"),
        ({"dictionaries": [LOADED], "text": {"column": "words"}}, "text.column"),
        ({"dictionaries": [LOADED], "weights_only": True, "text": {"tokens": 64}}, "text.tokens"),
        ({"dictionaries": [LOADED], "weights_only": True, "verdict": {"outliers": False}}, "verdict.outliers"),
        ({"dictionaries": [TRAINED], "benchmark": {"run": False, "sweeps": ["new"]}}, "benchmark.sweeps"),
        ({"dictionaries": [TRAINED], "verdict": {"features": [1]}, "simulations": {}}, "simulations"),
        ({"ladders": [LADDER | TRAINED | {"train_texts": 9}]}, "in 'new', train_texts"),
        ({"ladders": [LADDER | {"embedder": "e", "train_tokens": 9}]}, "in 'up', train_tokens"),
        ({"ladders": [LADDER | {"embedder": "e"}], "defaults": {"steps": 10}}, "defaults.steps"),
        ({"simulations": {}, "matching": {"epsilon": 0.1}}, "matching.epsilon"),
    ],
)
def test_a_key_with_no_effect_is_refused_in_a_file_but_not_in_stored_settings(tmp_path, settings, key):
    with pytest.raises(InputError, match=re.escape(f": {key} would have no effect, since")):
        read_study(write_study(tmp_path / "study.toml", settings))
    stored = parse_study(settings, "The test").model_dump(mode="json")
    assert parse_study(stored, "The manifest").model_dump(mode="json") == stored


def test_a_default_need_only_count_for_one_block(tmp_path):
    path = write_study(tmp_path / "study.toml", {"defaults": {"steps": 10}, "dictionaries": [LOADED, TRAINED]})
    assert read_study(path).dictionaries[1].steps == 10


def test_the_manuals_study_files_are_accepted(tmp_path):
    shown = (re.findall(r"(?s)```toml\n(.*?)```", page.read_text("utf-8")) for page in DOCS.rglob("*.md"))
    whole = [text for texts in shown for text in texts if "[[dictionaries]]" in text or "[[ladders]]" in text]
    assert len(whole) == 2
    for text in whole:
        (tmp_path / "study.toml").write_text(text, "utf-8")
        read_study(tmp_path / "study.toml")


@pytest.mark.parametrize(
    "options",
    [("--weights-only", "--tokens", 64), ("--weights-only", "--no-outliers"), ("--no-serve", "--text-column", "words")],
)
def test_an_option_with_no_effect_is_refused(cli, options):
    done = cli("compare", "a", "b", *options)
    assert (done.status, f"{options[1]} would have no effect" in done.err) == (2, True)


@pytest.mark.parametrize(("names", "message"), [("a", "a has nothing to be compared with"), ("ab", "No two of a, b")])
def test_a_study_with_nothing_to_compare_is_refused_before_any_work(cli, tmp_path, names, message):
    for name in names:
        tiny.save_sae(tmp_path / name, tiny.random_tensors(ord(name)))
    blocks = [{"name": name, "paths": [name]} for name in names]
    done = cli("run", write_study(tmp_path / "s.toml", {"weights_only": True, "dictionaries": blocks}))
    assert (done.status, message in done.err, (tmp_path / "cognates-s").exists()) == (2, True, False)
