import sys
from types import SimpleNamespace

import pytest
import torch

from cognates.core.errors import InputError
from cognates.precompute.inputs.models import embedders
from cognates.precompute.inputs.models.embedders import LocalEmbedder
from cognates.precompute.inputs.models.firing import unit_embeddings
from support import tiny


def test_a_failure_without_a_message_is_named_by_its_type(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=fail))
    with pytest.raises(InputError, match=r"cannot load .*: MemoryError"):
        LocalEmbedder("model", "model", "content", None, tmp_path, 4, 0.0).embed(["text"], "cpu")


def test_embeddings_in_bfloat16_are_those_in_float32_to_a_cosine_of_a_thousandth(tmp_path, monkeypatch):
    monkeypatch.setattr(embedders, "fast_dtype", lambda device: torch.bfloat16)
    embedder, texts = embedders.find_embedder(str(tiny.save_embedder(tmp_path)), None), tiny.documents(40)
    exact, rounded = (unit_embeddings(embedder, texts, "cpu", quick) for quick in (False, True))
    assert (exact != rounded).any()
    assert (exact * rounded).sum(axis=1).min() > 0.999
