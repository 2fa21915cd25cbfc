"""A command imports and downloads only what its work needs, and a study keeps only what its results need."""

import json
import subprocess
import sys

import pytest

from cognates.precompute import compare, open_study
from cognates.precompute.engine import runner
from cognates.precompute.engine.job import in_order
from cognates.precompute.inputs.models.hooks import Hook
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.jobs.plan import plan
from cognates.precompute.store.study_file import parse_study
from support import tiny

_SCRIPT = """
import json, sys
from cognates.app.cli.main import main
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as ended:
        print("Exit", ended.code or 0, file=sys.stderr)
libraries = {"transformers", "sae_lens", "transformer_lens", "sentence_transformers", "peft"}
print(sorted(libraries & set(sys.modules)))"""


@pytest.mark.process
def test_usage_errors_and_a_finished_comparison_import_no_model_library(model, corpus, cli, tmp_path):
    hook = "blocks.1.attn.hook_z"  # which only the model's own modules can place
    saes = [tiny.save_sae(tmp_path / f"s{n}", tiny.random_tensors(n), model, hook) for n in range(2)]
    finished = ["compare", *(f"{sae}::checked=true" for sae in saes), "--corpus", str(corpus), "--tokens", "512"]
    finished += ["--no-benchmark", "--no-serve"]
    first = cli(*finished)
    wrong = [["--hook", "block2"], ["--device", "abacus"], ["--items", "x"], ["--corpus", "absent.txt"], ["absent"]]
    lines = [*([*finished, *more] for more in wrong), ["run", "absent.toml"], ["compare"], finished]
    done = subprocess.run(
        [sys.executable, "-c", _SCRIPT, json.dumps(lines)], capture_output=True, text=True, check=True
    )
    assert [line for line in done.stderr.splitlines() if line.startswith("Exit")] == ["Exit 2"] * 7 + ["Exit 0"]
    assert done.stdout.splitlines()[0] == first.out.splitlines()[0]
    assert "0 jobs computed" in done.stdout
    assert done.stdout.splitlines()[-1] == "[]"


def test_what_is_remembered_of_a_model_follows_its_files(tmp_path):
    folder, neurons = tiny.save_model(tmp_path), Hook(1, "mlp_post")
    assert find_model(str(folder)).dimension_at(neurons) == 64
    tiny.save_model(folder, intermediate_size=80, num_hidden_layers=2)
    assert (find_model(str(folder)).layers, find_model(str(folder)).dimension_at(neurons)) == (2, 80)


def test_a_cache_that_cannot_be_written_changes_nothing(model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "file"))
    assert find_model(str(model)).layers == 3


def test_each_model_is_downloaded_by_the_first_job_that_runs_it(loopback_hub, model, corpus, tmp_path):
    def downloaded():
        return {path.split("/")[2] for path in loopback_hub.requests if path.endswith("model.safetensors")}

    loopback_hub.push("lab/language", model)
    loopback_hub.push("lab/embedder", tiny.save_embedder(tmp_path / "embedder"))
    ladder = tiny.ladder("texts", embedder="lab/embedder", train_texts=256, texts=64)
    study = parse_study(tiny.settings("lab/language", corpus, ladders=[ladder]), "The test")
    jobs, out = plan(study, tmp_path, out=tmp_path / "out"), tmp_path / "out"
    assert downloaded() == set()
    for kind, expected in (("Activations", {"language"}), ("Embed", {"language", "embedder"})):
        first = next(job for job in jobs if type(job).__name__ == kind)
        assert not runner.run(study, in_order([first]), out, "cpu").failures
        assert downloaded() == expected
    loopback_hub.go_offline()
    assert find_model("lab/language").weights


def test_a_study_keeps_no_candidates_and_finds_the_same_ones_again(tmp_path):
    saes = [tiny.save_sae(tmp_path / f"s{n}", tiny.random_tensors(n, 600)) for n in range(2)]
    study = compare(*saes, weights_only=True, out=tmp_path / "out")
    before = study.sql("FROM matches ORDER BY ALL")
    assert sum(path.stat().st_size for path in study.root.glob("tables/search-*/*")) < 2000
    for path in study.root.glob("tables/match-*/matches.parquet"):
        path.unlink()
    compare(*saes, weights_only=True, out=study.root)
    assert open_study(study.root).sql("FROM matches ORDER BY ALL").equals(before)
