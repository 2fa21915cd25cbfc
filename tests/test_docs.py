"""The manual's examples run, and its references are complete."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import typer

from cognates.app.cli.main import app
from cognates.precompute import load_sae
from cognates.precompute.inputs.text.hierarchies import read_hierarchy
from cognates.precompute.store.schemas import TABLES
from cognates.precompute.store.settings import Section, Training
from cognates.precompute.store.study_file import parse_study
from support import reference, tiny

DOCS = Path(__file__).parent.parent / "docs"
PAGES = (*DOCS.rglob("*.md"), DOCS.parent / "README.md", *(DOCS.parent / "data").rglob("README.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def test_the_python_example_runs(saes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for sae, name in zip(saes, "ab", strict=False):
        shutil.copytree(sae, f"saes/{name}")
    names = {}
    exec(blocks("reference.md", "python")[0], names)
    assert names["rebuilt"].shape == (4, tiny.DIMENSION)
    assert names["pairs"]["rank"].tolist() == list(range(1, 49))


def test_the_example_of_labels_runs(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.rename("my-study")
    names = {}
    exec(blocks("guides/labels.md", "python")[0], names)
    assert names["done"].imported == 2


def test_the_example_commands_run(saes, cli, tmp_path):
    for sae, name in zip(saes, "ab", strict=False):
        shutil.copytree(sae, f"saes/{name}")
    for line in blocks("reference.md", "sh")[0].splitlines():
        assert cli(*shlex.split(line)[1:]).status == 0, line
    assert (tmp_path / "my-study.html").exists()
    assert load_sae("reliable").width < 48


def test_every_command_in_the_manual_and_in_the_help_is_well_formed():
    group = typer.main.get_command(app)
    helped = [re.search(r"Example:\s+(cognates .*)", command.help)[1] for command in group.commands.values()]
    shell = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = [line.removeprefix(".venv/bin/") for line in shell.replace("\\\n", "").splitlines()]
    for line in helped + [line for line in lines if line.startswith("cognates ")]:
        _, name, *arguments = shlex.split(line, comments=True)
        assert group.commands[name].make_context(name, arguments).params


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_example_hierarchy_is_valid(tmp_path):
    (tmp_path / "mine.json").write_text(blocks("guides/concepts.md", "json")[0])
    assert [concept.name for concept in read_hierarchy(tmp_path / "mine.json").concepts] == ["fruit", "citrus", "berry"]


def test_the_example_study_is_valid_and_its_matchers_run(saes, tmp_path):
    study, matchers = map(tomllib.loads, blocks("reference.md", "toml"))
    assert len(parse_study(study, "The example").dictionaries) == 2
    (tmp_path / "my_matcher.py").write_text(blocks("reference.md", "python")[1])
    (tmp_path / "pairs.csv").write_text("feature_a,feature_b\n1,2")
    given = matchers | {"weights_only": True, "dictionaries": [{"paths": list(map(str, saes[:2]))}]}
    best = tiny.run_study(given, tmp_path / "out", tmp_path)[0].sql("FROM matches WHERE rank = 1").set_index("method")
    assert best.feature_b["nearest"] == best.feature_b["greedy"]
    assert best.feature_b["listed"] == 2


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), reference.__doc__
    assert reference.ROWS.keys() == TABLES.keys()


def test_every_key_of_a_study_file_is_documented():
    sections = *Section.__subclasses__(), *Training.__subclasses__()
    text = (DOCS / "reference.md").read_text(encoding="utf-8").partition("## Study files")[2].partition("## Views")[0]
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert {key for section in sections for key in section.model_fields} - quoted == {"matchers"}  # in its example


def test_the_manual_is_short():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in DOCS.rglob("*.md")) <= 24_000
