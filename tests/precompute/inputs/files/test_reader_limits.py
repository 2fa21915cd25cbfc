import bz2
import gzip
import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cognates.precompute import InputError
from cognates.precompute.inputs.files import limits
from cognates.precompute.inputs.matchers import pair_lists
from cognates.precompute.inputs.text import hierarchies
from cognates.precompute.inputs.text.corpus import find_corpus

LINE = b"a" * 999 + b"\n"


def peak_of(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def refusal(path):
    with pytest.raises(InputError) as error:
        list(find_corpus(str(path)).documents())
    return str(error.value)


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [
        ("line.txt", b"", b"a" * 1000),
        ("paragraph.txt", b"a\n\n" * 9, LINE),
        ("unclosed.csv", b'id,text\n1,"', LINE),
        ("record.json", b'[{"text": "', b"a" * 1000),
    ],
    ids=["line", "paragraph", "cell", "record"],
)
def test_an_overlong_document_is_refused(tmp_path, name, start, piece):
    (tmp_path / name).write_bytes(start + piece * (limits.LONGEST_DOCUMENT // 1000 + 1))
    assert "over 20,000,000 characters" in refusal(tmp_path / name)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lambda raw: pa.compress(raw, "zstd", asbytes=True)])
def test_a_bomb_is_refused_before_it_is_parsed(tmp_path, compress):
    (tmp_path / "bomb.txt").write_bytes(compress(b"\n" * 2_000_000) * 1000)
    message, peak = peak_of(lambda: refusal(tmp_path / "bomb.txt"))
    assert "compression bomb" in message
    assert peak < 3 * limits.FREE_BYTES


@pytest.mark.parametrize(("text", "rows"), [("a" * 1_000_000, 100_000), ("a", 5_000_000)], ids=["long", "many"])
def test_a_parquet_bomb_is_refused(tmp_path, text, rows):
    column = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])
    pq.write_table(pa.table({"text": column}), tmp_path / "bomb.parquet", store_schema=False, write_statistics=False)
    assert "compression bomb" in refusal(tmp_path / "bomb.parquet")


def test_nesting_is_taken_up_to_its_limit(tmp_path):
    def nested(levels):
        (tmp_path / "a.jsonl").write_text(
            '{"text": "a", "b": [], "c": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"
        )
        return tmp_path / "a.jsonl"

    assert list(find_corpus(str(nested(100))).documents()) == ["a"]
    assert "nested over 100" in refusal(nested(101))
    assert "nested over 100" in refusal(nested(100_000))
    (tmp_path / "array.json").write_text("[" * 100_000)
    assert "nested over 100" in refusal(tmp_path / "array.json")


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json"])
def test_a_large_corpus_is_never_held_whole(tmp_path, name):
    texts = ["text"] + ["a" * 10_000] * 3000
    (tmp_path / name).write_text(json.dumps(texts) if name == "a.json" else "\n".join(texts))
    count, peak = peak_of(lambda: sum(len(text) > 4 for text in find_corpus(name, tmp_path).documents()))
    assert count == 3000
    assert peak < 15_000_000


def test_a_plain_file_is_refused_from_its_size_before_a_row_is_read(tmp_path):
    with (tmp_path / "pairs.csv").open("wb") as file:
        file.write(b"feature_a,feature_b\nnot,numbers\n")
        file.truncate(pair_lists.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 500 MB"):
        pair_lists.PairFile(tmp_path / "pairs.csv")


def test_the_docs_state_every_limit_beside_its_constant():
    page = (Path(__file__).parents[4] / "docs" / "inputs.md").read_text("utf-8")
    rows = re.findall(r"^\|.*\| ([\d,]+) (\w*).*\| `(\w+)\.(\w+)` \|$", page, re.MULTILINE)
    stated = {
        (module, name): int(n.replace(",", "")) * (10**6 if unit == "MB" else 1) for n, unit, module, name in rows
    }
    actual = {
        (module.__name__.rpartition(".")[2], name): value
        for module in (limits, hierarchies, pair_lists)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int)
    }
    assert stated == actual
    assert len(actual) == 8
