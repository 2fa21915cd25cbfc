import signal
import sys
from typing import NamedTuple

import pytest

from support import tiny


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.txt"
    path.write_text("\n".join(tiny.documents()), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def study(tmp_path_factory, model, corpus):
    """Three seeds through the whole benchmark, in a folder whose name is awkward for SQL and globs."""
    out = tmp_path_factory.mktemp("study") / "it's [a]=study"
    return tiny.run_study(tiny.settings(model, corpus), out)[0]


@pytest.fixture(scope="session")
def saes(study):
    return [study.root / path for path in study.sql("SELECT path FROM dictionaries ORDER BY place").path]


class Printed(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder."""
    from cognates.app.cli import main

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["cognates", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return Printed(exit_.value.code or 0, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return invoke
