"""Each guide's commands run as they are written, with tiny stand-ins for the models and the bundled SAEs."""

import re
import shutil
import tomllib

import pandas as pd
import pytest
import torch

from cognates import data
from cognates.precompute import open_study
from cognates.precompute.jobs.dictionaries import witness
from support import guides, planted_arrays, tiny, variants

# The view that holds each guide's answer.
ANSWERS = {
    "reliable-features": "verdicts",
    "one-sae": "verdicts",
    "five-features": "partners",
    "steering": None,
    "attribution": "attributions",
    "recipes": "family_differences",
    "labels": "carried_labels",
    "splits": "split_tests",
    "fine-tuning": "changes",
    "arrays": "verdicts",
    "layers": "survival",
    "concepts": "probes",
}
SMALLER = {"context": 32, "tokens": 1024, "width": 32, "k": 4, "train_tokens": 4096, "batch": 64}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, model, saes):
    """A folder with SAEs under the bundled names, and a model that was tuned to chat."""
    folder = tmp_path_factory.mktemp("stand-ins")
    for seed, sae in enumerate(saes):
        shutil.copytree(sae, folder / f"topk-s{seed}")
    for name, width in (("pythia-256", 12), ("pythia-512", 24), ("pythia-1024", 48), ("smollm2-s0", 48)):
        tiny.save_sae(folder / name, tiny.random_tensors(0, width), model)
    tiny.save_sae(folder / "block1-s0", tiny.random_tensors(1), model, "blocks.0.hook_resid_post")
    embedder = tiny.save_embedder(folder / "embedder")
    for name, width in (("names-128", 12), ("names-256", 24)):
        tiny.save_sae(folder / name, tiny.random_tensors(0, width), embedder, None)
    tuned = variants.shifted(model, folder / "tuned", block=1, by=tiny.random_tensors(0)["W_dec"][5])
    (tuned / "chat_template.jinja").write_text("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")
    starts = ("We", "It is", "Of", "In all", "So")  # the bundled task's words are several tokens each to this model
    rows = "".join(f"{start} the,of,{start} of,the\n" for start in starts)
    (folder / "verb-agreement.csv").write_text(f"prompt,answer,contrast_prompt,contrast_answer\n{rows}")
    return folder


def test_every_guide_is_followed_and_has_all_its_parts():
    pages = {page.stem: page.read_text(encoding="utf-8") for page in guides.GUIDES.glob("*.md")}
    assert pages.keys() == ANSWERS.keys()
    for name, text in pages.items():
        assert all(part in text for part in ("```sh", "```text", "![", "## In a paper")), name


def test_the_recipes_are_those_whose_results_the_manual_gives():
    shipped = tomllib.loads((data.STUDIES / "training-longer.toml").read_text(encoding="utf-8"))
    del shipped["quick"]
    assert tomllib.loads(guides.files_to_save(guides.GUIDES / "recipes.md")["recipes.toml"]) == shipped


@pytest.mark.parametrize("name", ANSWERS)
def test_a_guides_commands_run(name, stand_ins, model, cli, tmp_path, monkeypatch):
    def tiny_version(text):
        text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(stand_ins / "tuned"))
        text = re.sub(r"HuggingFaceTB/SmolLM2-135M|EleutherAI/pythia-70m-deduped", str(model), text)
        text = re.sub(r"(?m)^steps = (\d+)0$", r"steps = \1", text)
        text = "24" if text in ("124", "306") else text  # features past the stand-ins' width
        for key, value in SMALLER.items():
            text = re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", text)
        return text

    monkeypatch.setattr(data, "DICTIONARIES", stand_ins)
    monkeypatch.setattr(data, "TASKS", stand_ins)
    monkeypatch.setattr(witness, "FEWEST_TOKENS", 65_536)
    page = guides.GUIDES / f"{name}.md"
    for file, text in guides.files_to_save(page).items():
        (tmp_path / file).write_text(tiny_version(text), encoding="utf-8")
    if name == "arrays":  # planted activations stand in for its first block, which runs a vision model
        training = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)[1]
        items = pd.DataFrame({"text": range(64), "group": range(64)})
        with torch.random.fork_rng([]):
            names = {"torch": torch, "patches": planted_arrays.activations(64, 8), "items": items}
            exec(training.replace("range(1, 801)", "range(1, 201)"), names)
    for command, *arguments in guides.commands(page):
        if command == "serve":
            assert not open_study(arguments[0]).sql(f"FROM {ANSWERS[name]}").empty
            continue
        less_text = ["--tokens", 2048] if command in ("compare", "diff", "attribute") else []
        printed = cli(command, *map(tiny_version, arguments), *less_text)
        assert (printed.status, bool(printed.out)) == (0, True), printed.err
        assert "has no column" not in printed.err
