import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in ("app", "core", "precompute", "data") for path in (ROOT / top).rglob("*.py")}
    assert sorted(listed) == sorted(".".join(("cognates", *folder.relative_to(ROOT).parts)) for folder in folders)
