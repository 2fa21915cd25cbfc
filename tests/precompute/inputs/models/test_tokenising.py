import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cognates.precompute import InputError
from cognates.precompute.inputs.models import tokenising
from cognates.precompute.inputs.models.language_model import load_tokenizer
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.inputs.text import passages
from cognates.precompute.inputs.text.chats import parse_text
from cognates.precompute.inputs.text.corpus import find_corpus
from cognates.precompute.jobs.data.tokens import Tokens, reading_of
from support import tiny

BOS = "<|end|>"
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system role') }}"
    "{% endif %}[{{ m.role }}]{{ m.content }}\n{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)
CHATS = [
    [{"role": "user", "content": f"Who's law {n}?"}, {"role": "assistant", "content": line.strip()}]
    for n, line in enumerate(filter(str.strip, tiny.documents(60)))
]
SHARED = [[{"from": "human", "value": a["content"]}, {"from": "gpt", "value": b["content"]}] for a, b in CHATS]
PARTS = [[{**m, "content": [{"type": "text", "text": m["content"]}]} for m in chat] for chat in CHATS]


def with_template(model, folder, template=TEMPLATE):
    shutil.copytree(model, folder, dirs_exist_ok=True)
    (folder / "chat_template.jinja").write_text(template)
    return find_model(str(folder))


@pytest.fixture(scope="module")
def source(model, tmp_path_factory):
    return with_template(model, tmp_path_factory.mktemp("instruct"))


def lines(column, values):
    return "".join(json.dumps({"id": 1, column: value}) + "\n" for value in values).encode()


def stream(source, path):
    sample = passages.sample_passages(find_corpus(str(path)), passages.TRAIN, 1.0, 10**6)
    return sample, np.concatenate(list(tokenising.encode_passages(source, load_tokenizer(source), sample)), axis=1)


FILES = {
    "a.jsonl": lines("messages", CHATS),
    "a.jsonl.zst": pa.compress(lines("messages", CHATS), "zstd", asbytes=True),
    "parts.jsonl": lines("conversation", PARTS),
    "sharegpt.json": json.dumps([{"conversations": chat} for chat in SHARED]).encode(),
    "a.parquet": pd.DataFrame({"messages": CHATS}).to_parquet(),
    "pandas.csv": pd.DataFrame({"messages": CHATS}).to_csv().encode(),
    "numpy.csv": pd.DataFrame({"messages": map(np.array, CHATS)}).to_csv().encode(),
    "json.csv": pd.DataFrame({"messages": map(json.dumps, CHATS)}).to_csv().encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_chats_get_the_tokens_that_transformers_gives_them(source, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    sample, (ids, anchors) = stream(source, tmp_path / name)
    by_question, tokenizer = {chat[0]["content"]: chat for chat in CHATS}, load_tokenizer(source)
    chats = [by_question.pop(passage.structure.messages[0].content) for passage in sample]
    assert not by_question
    assert ids.tolist() == [n for chat in chats for n in tokenizer.apply_chat_template(chat)["input_ids"]]
    assert len(set(anchors)) == len(anchors)


def test_two_templates_share_the_anchors_of_the_messages(source, model, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(FILES["a.jsonl"])
    other = with_template(model, tmp_path / "other", TEMPLATE.replace("[{{", "Now speaks [{{"))
    one, two = (dict(zip(*stream(s, tmp_path / "a.jsonl")[1][::-1], strict=True)) for s in (source, other))
    shared = one.keys() & two.keys()
    assert len(shared) > 0.7 * len(one)
    assert all(one[anchor] == two[anchor] for anchor in shared)


def test_pretokenised_rows_are_the_sequences(source, tmp_path):
    rows = np.insert(np.random.default_rng(0).integers(1, 400, (9, 15)), 0, 0, axis=1).tolist()
    pd.DataFrame({"input_ids": rows}).to_parquet(tmp_path / "a.parquet")
    packed, left = tokenising.pack(stream(source, tmp_path / "a.parquet")[1], 16, 0)
    assert sorted(packed[0].tolist()) == sorted(rows)
    assert not left.size
    (tmp_path / "a.jsonl").write_bytes(lines("input_ids", [[1, 2], [3, 400]]))
    with pytest.raises(InputError, match=r"token id 400, .* 0 to 399"):
        stream(source, tmp_path / "a.jsonl")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from([[0, 1], [2], [3, 4, 5]]), max_size=20), st.integers(4, 7))
def test_packing_keeps_every_token_and_starts_each_sequence_with_one_bos(pieces, context):
    ids = np.array([[n for piece in pieces for n in piece]], np.int64)
    (sequences,), (left,) = tokenising.pack(ids, context, 0)
    assert all(row[0] == 0 != row[1] for row in sequences)
    assert [n for n in (*sequences.flat, *left) if n] == [n for n in ids[0] if n]
    assert len(left) < context
    whole = ids.shape[1] // (context - 1) * (context - 1)
    released = np.insert(ids[0, :whole].reshape(-1, context - 1), 0, 0, axis=1)
    assert np.array_equal(tokenising.pack(ids, context, 0, single_bos=False)[0][0], released)


@pytest.mark.parametrize(
    ("text", "prepend_bos", "expected"),
    [
        ("A law", True, f"{BOS}A law"),
        (f"{BOS}A law", True, f"{BOS}A law"),
        ("A law", False, "A law"),
        ("[1, 2, 3, 4]", False, "[1, 2, 3, 4]"),
        (parse_text("Why?", True), True, f"{BOS}[user]Why?\n[assistant]"),
        ("User: Why,\nthen?\nassistant: So.", True, f"{BOS}[user]Why,\nthen?\n[assistant]So.\n"),
        ('[{"from": "human", "value": "Why?"}]', False, f"{BOS}[user]Why?\n[assistant]"),
    ],
)
def test_a_typed_text_or_chat_has_one_bos(source, text, prepend_bos, expected):
    tokenizer = load_tokenizer(source)
    assert tokenizer.decode(tokenising.encode_text(source, tokenizer, text, prepend_bos)) == expected


def test_a_chat_that_a_model_cannot_read_is_refused_with_the_cause(source, model):
    with pytest.raises(InputError, match="roles system, user: No system role"):
        tokenising.encode_text(source, load_tokenizer(source), "system: Be brief.\nuser: Why?", True)
    base = find_model(str(model))
    with pytest.raises(InputError, match="has no chat template"):
        tokenising.encode_text(base, load_tokenizer(base), parse_text("Why?", True), True)


def test_a_model_without_a_template_reads_a_transcript_as_text(model):
    tokenizer = load_tokenizer(base := find_model(str(model)))
    assert tokenizer.decode(tokenising.encode_text(base, tokenizer, "User: Why?", False)) == "User: Why?"


def test_tool_calls_get_the_tokens_that_transformers_gives_them(model, tmp_path):
    template = "{{ tools|tojson }}{% for m in messages %}{{ m|tojson }}{% endfor %}"
    tokenizer = load_tokenizer(source := with_template(model, tmp_path / "tools", template))
    tools = [{"type": "function", "function": {"name": "find"}}]
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": {"law": 7}}}
    chat = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    chat += [{"role": "tool", "content": "none", "tool_call_id": "1"}]
    logged = json.loads(json.dumps(chat))  # as OpenAI's API has it
    logged[0]["content"], logged[0]["tool_calls"][0]["function"]["arguments"] = None, '{"law": 7}'
    pd.DataFrame({"messages": [logged], "tools": [tools]}).to_parquet(tmp_path / "a.parquet")
    ids = stream(source, tmp_path / "a.parquet")[1][0]
    assert ids.tolist() == tokenizer.apply_chat_template(chat, tools=tools)["input_ids"]


def test_a_template_counts_in_the_key_of_chats_and_of_no_other_text(source, model, corpus, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(FILES["a.jsonl"])
    chats, plain = find_corpus(str(tmp_path / "a.jsonl")), find_corpus(str(corpus))
    other = with_template(model, tmp_path / "other", TEMPLATE + "!")
    assert source == other == find_model(str(model))
    assert reading_of(plain, source) == (None, False)
    assert reading_of(chats, source) != reading_of(chats, other)


@pytest.mark.parametrize("form", ["chats", "text with BOS"])
def test_no_sequence_of_a_corpus_starts_with_two_bos(source, tmp_path, form):
    texts = [f"{BOS}{chat[1]['content']}" for chat in CHATS]
    (tmp_path / "a.jsonl").write_bytes(lines("messages", CHATS) if form == "chats" else lines("text", texts))
    corpus = find_corpus(str(tmp_path / "a.jsonl"))
    template, single_bos = reading_of(corpus, source)
    job = Tokens(corpus, source, passages.TRAIN, 1.0, 1000, 4, True, template=template, single_bos=single_bos)
    ((tokens, counted, _),) = job.packed(passages.sample_passages(corpus, job.part, 1.0, job.count), job.count)
    assert tokens.shape == (250, 4)
    assert (tokens[:, 0] == 0).all()
    assert (tokens[:, 1] != 0).all()
    assert np.array_equal(counted, tokens != 0)


def test_a_shard_of_one_token_is_one_sequence(model, corpus, tmp_path):
    job = Tokens(find_corpus(str(corpus)), find_model(str(model)), passages.MAIN, 0.0, 1, 256, True)
    job.run(SimpleNamespace(out=tmp_path, advance=lambda share: None))
    assert np.load(tmp_path / "tokens.npy").shape == (1, 256)
