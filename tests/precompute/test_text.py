import gzip
import json
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cognates.precompute import InputError
from cognates.precompute.sources import passages
from cognates.precompute.sources.corpus import find_corpus

TEXTS = ["Café au lait.", "A second text", "=SUM(A1)"]
JSON_LINES = "".join(json.dumps({"id": 1, "Text": text}) + "\n" for text in TEXTS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", "\n".join(TEXTS).encode()),
        ("paragraphs.txt", ("\n" + "\n \n\n".join(TEXTS)).encode()),
        ("windows.txt", "\r\n".join(TEXTS).encode("utf-8-sig")),
        ("wide.txt", "\r\n".join(TEXTS).encode("utf-16")),
        ("records.jsonl", JSON_LINES.encode()),
        ("records.JSONL.gz", gzip.compress(JSON_LINES.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them_give_the_same_documents(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(find_corpus(name, tmp_path).documents()) == TEXTS


def test_wrapped_paragraphs_stay_whole(tmp_path):
    (tmp_path / "book.txt").write_text("one\ntwo\n\nthree\nfour\n")
    assert list(find_corpus("book.txt", tmp_path).documents()) == ["one\ntwo", "three\nfour"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("blank.txt", b" \n\n", "is empty"),
        ("latin.txt", "café\n".encode("cp1252"), "not UTF-8"),
        ("rows.csv", b"text\na\n", "is a .csv file"),
        ("rows.jsonl", b'{"body": "a"}', "no 'text' field, only: body"),
        ("rows.jsonl", b"\n{oops", "Line 2 of"),
        ("rows.txt.gz", b"plain", "Cannot read"),
    ],
)
def test_an_unusable_corpus_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        find_corpus(name, tmp_path)


def test_parts_share_no_document_and_a_small_sample_is_a_prefix_of_a_large_one(tmp_path):
    documents = [" ".join(f"d{n}w{word}" for word in range(300)) for n in range(60)]
    (tmp_path / "long.txt").write_text("\n".join(documents * 2))
    corpus = find_corpus("long.txt", tmp_path)
    parts = [passages.sample(corpus, part, 0.6, 10**6) for part in ("train", "main", "heldout")]
    owners = [{passage.split("w")[0] for passage in part} for part in parts]
    assert sum(map(len, owners)) == len(set.union(*owners)) == 60
    small = passages.sample(corpus, "train", 0.6, 500)
    assert small == parts[0][: len(small)]
    assert 4000 <= sum(map(len, small)) < 5000


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "word ", "End. ", "\n", "é"]), st.integers(1, 1500)), max_size=5))
def test_cutting_keeps_every_character_and_bounds_the_length(runs):
    document = "".join(piece * count for piece, count in runs)
    pieces = list(passages.cut(document))
    assert "".join("".join(pieces).split()) == "".join(document.split())
    assert max(map(len, pieces)) <= passages.PASSAGE_CHARACTERS


def test_a_hub_data_set_is_streamed_only_as_far_as_needed(monkeypatch):
    records = ({"text": f"Document number {n}."} for n in range(100_000))
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=lambda name, split, streaming: records))
    assert 35 < len(passages.sample(find_corpus("hf:owner/text"), "main", 0.8, 100)) < 45
    assert len(list(records)) > 99_000
