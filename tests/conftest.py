import gc
import json
import shutil
import signal
import sys
from itertools import islice
from typing import NamedTuple

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from cognates.precompute.inputs.text.corpus import find_corpus
from support import tiny

MAIN = sys.modules["__main__"]
THREADS = torch.get_num_threads()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if "corpus" in item.fixturenames:  # nearly all of these run a study
            item.add_marker("slow")


@pytest.fixture(scope="module", autouse=True)
def frozen_libraries():
    """Loading a model collects garbage. Freezing keeps that from walking every imported library's objects each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_assets_cache(tmp_path_factory):
    """What is remembered of the tests' models stays out of the user's cache."""
    folder = str(tmp_path_factory.mktemp("assets"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder)
        patch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", folder)
        yield


@pytest.fixture(autouse=True)
def same_threads():
    """A job that changes the count takes other workers' cores, and changes later jobs' rounding."""
    yield
    assert torch.get_num_threads() == THREADS


@pytest.fixture(autouse=True)
def own_main_module():
    """Streamlit's AppTest leaves its script as `__main__`, which every process started later would run."""
    yield
    sys.modules["__main__"] = MAIN


@pytest.fixture(scope="session", autouse=True)
def atlas_without_umap():
    """Compiling UMAP takes each process a minute, so principal components stand in, but for one test."""

    def project(directions, device):
        places = PCA(2, svd_solver="full").fit_transform(directions)
        return (places - places.min(axis=0)) / np.ptp(places, axis=0).max()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cognates.precompute.jobs.interpreting.atlas.lay_out", project)
        yield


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
def ladder_settings(tmp_path_factory, model, corpus):
    folder = tmp_path_factory.mktemp("embedders")
    glosses = islice(find_corpus("glosses").records("topic"), 0, None, 25)
    (folder / "texts.jsonl").write_text("".join(json.dumps(gloss._asdict()) + "\n" for gloss in glosses))
    first, second = (
        {"embedder": str(tiny.save_embedder(folder / name, seed)), "corpus": str(folder / "texts.jsonl")}
        for seed, name in enumerate(("one", "two"))
    )
    stream = {"model": str(model), "hook": tiny.HOOK, "widths": [8, 24, 64], "k": [2, 3, 4], "train_tokens": 8192}
    ladders = [
        tiny.ladder("stream", **stream),
        tiny.ladder("texts", **first, compared_width=16, data_splits=["topic", "random"], against="other"),
        tiny.ladder("other", **second, widths=[16], k=[4]),
    ]
    probed = [{"source": "new-york", "ladder": "texts"}, {"source": "graph-theory", "ladder": "stream"}]
    return tiny.settings(
        model, corpus, dictionaries=[], ladders=ladders, simulations={"examples": 8192}, hierarchies=probed
    )


@pytest.fixture(scope="session")
def ladder_study(tmp_path_factory, ladder_settings):
    """A ladder on a language model, two on embeddings, the simulations, probes, labels and the atlas."""
    with tiny.chat_endpoint(lambda question: "<b>*Things*</b>" if "in common" in question else "No.") as (url, _):
        labels = {"model": "mock", "endpoint": url, "dictionaries": ["texts-8", "stream-8"], "features": 2}
        given = ladder_settings | {"labels": labels, "atlas": True}
        return tiny.run_study(given, tmp_path_factory.mktemp("ladders"))[0]


@pytest.fixture(scope="session")
def saes(study):
    return [study.root / path for path in study.sql("SELECT path FROM dictionaries ORDER BY place").path]


@pytest.fixture(scope="session")
def planted_pair(tmp_path_factory, model, corpus):
    from support.labelling import planted_study

    return planted_study(tmp_path_factory.mktemp("planted"), model, corpus)


@pytest.fixture
def planted(planted_pair, tmp_path):
    """The folder of a copy of that study, which a test may label."""
    return shutil.copytree(planted_pair.root, tmp_path / "planted")


@pytest.fixture
def loopback_hub(tmp_path, monkeypatch):
    from support.hub import serving

    with serving(tmp_path / "hub cache", monkeypatch) as server:
        yield server


class Printed(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder."""
    from cognates.app.cli.main import main

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["cognates", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        return Printed(exit_.value.code or 0, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return invoke


@pytest.fixture(scope="session")
def behaviour(tmp_path_factory, model):
    from support.behaviours import plant

    return plant(tmp_path_factory.mktemp("behaviour"), model)


@pytest.fixture(scope="session")
def attributed(tmp_path_factory, behaviour, corpus):
    """A study of that behaviour alone, in an SAE that has its feature, a shuffled copy, and one that lacks it."""
    from cognates.precompute import attribute

    out = tmp_path_factory.mktemp("attributed")
    return attribute(*behaviour.saes.values(), prompts=behaviour.prompts, top=2, corpus=corpus, tokens=2048, out=out)
