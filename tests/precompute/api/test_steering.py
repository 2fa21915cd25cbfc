"""Steering, against transformers' own `generate` and hooks written out by hand."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from cognates.core.dictionaries.dictionary import Dictionary
from cognates.core.effects.steering import Dose, next_tokens
from cognates.precompute import InputError, load_sae, steer, substitute
from cognates.precompute.findings.steering import Request, sentence
from cognates.precompute.inputs.models.language_model import load_model
from cognates.precompute.inputs.models.sources import find_model
from cognates.precompute.live.model import LiveModel
from cognates.precompute.live.steering import SteeredFeatures, SteeringTest
from support import architectures, tiny

PROMPT, CHOSEN = "The Congress of the", SteeredFeatures(3, 7, 11, 2.0)


def dictionary(seed, model, hook=tiny.HOOK, **settings):
    tensors = tiny.random_tensors(seed)
    weights = tensors["W_dec"], tensors["W_dec"], tensors["b_enc"] - 0.5, tensors["b_dec"]
    return Dictionary.of(*weights, model=str(model), hook=hook, **{"prepend_bos": False} | settings)


@contextmanager
def plain_hook(module, vector):
    """The first pass holds the first position, and later ones do not."""
    passes = []

    def add(_, __, out):
        stream = out[0] if isinstance(out, tuple) else out
        stream[:, 0 if passes else 1 :] += vector
        passes.append(1)

    with module.register_forward_hook(add):
        yield


def plain_texts(folder, path, vectors, ids, length):
    # Only eager attention applies Gemma 2's soft cap in every version of transformers.
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()
    written = []
    for vector in vectors:
        with plain_hook(network.get_submodule(path), vector):
            out = network.generate(torch.tensor([ids]), max_new_tokens=length, do_sample=False, pad_token_id=0)
        written.append(out[0, len(ids) :].tolist())
    return network, written


def vectors_of(a, b, strength):
    return strength * CHOSEN.peak * torch.stack([0 * a.directions[0], a.directions[3], *b.directions[[7, 11]]])


@pytest.mark.parametrize(
    ("kind", "path", "where"),
    [
        ("gpt_neox", "gpt_neox.layers.1", {}),
        ("gpt2", "transformer.h.1", {}),
        ("gemma2", "model.layers.1", {}),  # its window is shorter than the text
        ("qwen3_5_text", "model.layers.1", {}),
        ("mamba", "backbone.layers.1", {}),
        ("llama", "model.layers.1.mlp", {"hook": "blocks.1.mlp.hook_in", "hook_out": "blocks.1.hook_mlp_out"}),
    ],
)
def test_texts_and_agreement_equal_those_of_plain_hooks(kind, path, where, tmp_path):
    folder = architectures.save(tmp_path, kind, **architectures.SETTINGS["qwen3_5"] if "3_5" in kind else {})
    a, b = (dictionary(seed, folder, **where) for seed in (0, 1))
    found = SteeringTest(LiveModel.of_checkpoints(a, b)).run(CHOSEN, Request(PROMPT, -1.5, 12))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids, vectors = tokenizer.encode(PROMPT, add_special_tokens=False), vectors_of(a, b, -1.5)
    network, written = plain_texts(folder, path, vectors, ids, 12)
    assert list(found.generations.values()) == tokenizer.batch_decode(written, skip_special_tokens=True)
    assert len(set(found.generations.values())) > 2

    logits = []
    for vector in vectors:
        with plain_hook(network.get_submodule(path), vector), torch.no_grad():
            logits.append(network(torch.tensor([ids + [token for token in written[0] if token]])).logits[0].double())
    centred = [one - one.mean(-1, keepdim=True) for one in logits]
    on_a, on_b, on_random = ((one - centred[0]).flatten() for one in centred[1:])
    divergence = torch.kl_div(logits[1].log_softmax(-1), logits[0].log_softmax(-1), log_target=True).sum(-1)[1:].mean()
    dose = next(dose for dose in found.curve if dose.strength == -1.5)
    expected = [torch.cosine_similarity(on_a, other, 0) for other in (on_b, on_random)]
    assert [found.agreement, found.random_agreement, dose.size, dose.divergence_a] == pytest.approx(
        [*map(float, expected), float(on_b.norm() / on_a.norm()), float(divergence)], abs=1e-3
    )
    growth = (logits[1].softmax(-1)[1:].mean(0) / logits[0].softmax(-1)[1:].mean(0)).topk(8).indices
    assert found.pushed["a"] == load_model(find_model(str(folder), None), "cpu").decode_tokens(growth.numpy()).tolist()
    assert [dose.strength for dose in found.curve] == [-0.25, -0.5, -1, -1.5, -2, -4, -8]


def test_a_row_stops_at_the_end_of_its_text_and_the_others_go_on(model, tmp_path):
    a, b = dictionary(0, model), dictionary(1, model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    arguments = "gpt_neox.layers.1", vectors_of(a, b, 4), tokenizer.encode(PROMPT), 10
    network, whole = plain_texts(model, *arguments)
    network.generation_config.eos_token_id = [0, end := whole[1][3]]
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    found = SteeringTest(LiveModel.of_checkpoints(a, b, model=tmp_path)).run(CHOSEN, Request(PROMPT, 4, 10))
    cut = [row[: row.index(end)] if end in row else row for row in whole]
    assert (list(found.generations.values()), max(map(len, cut))) == (tokenizer.batch_decode(cut), 10)


def test_a_chat_goes_through_the_template(tmp_path, corpus):
    folder = architectures.save(tmp_path, "llama")
    template = "{% for m in messages %}{{ m.role }} says {{ m.content }}. {% endfor %}"
    (folder / "chat_template.jinja").write_text(template + "{% if add_generation_prompt %}Answer{% endif %}")
    options = {"length": 6, "peak": 2.0, "corpus": corpus}
    saes = dictionary(0, folder), dictionary(1, folder)
    expected = steer(*saes, 3, 7, "user says Who votes. Answer", **options)
    assert steer(*saes, 3, 7, [{"role": "user", "content": "Who votes"}], **options) == expected
    assert steer(*saes, 3, 7, "Who votes", chat=True, **options) == expected


@pytest.mark.parametrize("begun", ["The people", ""])
def test_a_begun_answer_is_continued_in_steering_and_closed_in_a_swap(tmp_path, begun):
    folder = architectures.save(tmp_path, "llama")
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.role }} says:{{ m.content }}!{% endfor %}")
    saes, written = (dictionary(0, folder), dictionary(1, folder)), f"user says:Who votes!assistant says:{begun}"
    chat = [{"role": "user", "content": "Who votes"}, {"role": "assistant", "content": begun}]
    assert steer(*saes, 3, 7, chat, length=6, peak=2) == steer(*saes, 3, 7, written, length=6, peak=2)
    assert "".join(substitute(*saes, 3, 7, chat).tokens) == f"{written}!"


def test_a_feature_finds_its_copy_and_agrees_with_it_at_one(saes, corpus):
    sae, order = load_sae(saes[0]), torch.randperm(48, generator=torch.Generator().manual_seed(0))
    found = steer(sae, sae.subset(order), 3, text=PROMPT, length=8, corpus=corpus)
    assert (order[found.feature_b], found.replicates) == (3, True)
    assert [dose.agreement for dose in found.curve] == pytest.approx([1] * 6, abs=1e-5)
    assert found.random_agreement < 0.9
    assert (found.generations["a"], found.pushed["a"]) == (found.generations["b"], found.pushed["b"])
    other = steer(sae, sae.subset(order), 3, found.feature_random, PROMPT, length=8, corpus=corpus)
    assert (other.agreement, other.replicates) == (pytest.approx(found.random_agreement), False)


def test_the_peak_is_the_highest_activation_on_the_corpus(model, tmp_path):
    (tmp_path / "one.txt").write_text("The people vote.")
    sae, tokenizer = dictionary(0, model), transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForCausalLM.from_pretrained(model)
    with torch.no_grad():
        stream = network(torch.tensor([tokenizer.encode("The people vote.\n")]), output_hidden_states=True)
    peaks = sae.encode(stream.hidden_states[2][0, 1:]).amax(0)
    found = steer(sae, sae, int(peaks.argmax()), text=PROMPT, length=2, corpus=tmp_path / "one.txt")
    assert found.peak == pytest.approx(float(peaks.max()), rel=1e-4)

    silent = replace(sae, encoder_bias=sae.encoder_bias - 1e3 * (torch.arange(48) == 5))
    with pytest.raises(InputError, match=r"Feature 5 of sae1 does not fire.*--peak"):
        steer(silent, silent, 5, text=PROMPT, corpus=tmp_path / "one.txt")
    assert steer(silent, silent, 5, text=PROMPT, length=2, corpus=tmp_path / "one.txt", peak=3).feature_b == 5


def test_sampling_follows_the_softmax_and_rows_share_their_noise():
    logits, source = torch.tensor([[0.0, 1.0, 2.0]] * 2), torch.Generator().manual_seed(0)
    drawn = torch.stack([next_tokens(logits, 0.7, source) for _ in range(4000)])
    assert drawn[:, 0].equal(drawn[:, 1])
    assert (drawn[:, 0].bincount() / 4000).tolist() == pytest.approx((logits[0] / 0.7).softmax(0).tolist(), abs=0.02)


def test_users_at_once_take_turns_and_each_gets_what_they_would_alone(model):
    test = SteeringTest(LiveModel.of_checkpoints(dictionary(0, model), dictionary(1, model)))
    requests = [Request(PROMPT, 1, 8, 1), Request(PROMPT, 1, 8, 2), Request(tiny.TEXT, -3, 8)]
    alone = [test.run(CHOSEN, request) for request in requests]
    assert alone[0].generations["clean"] != alone[1].generations["clean"]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda request: test.run(CHOSEN, request), requests)) == alone
    between = []  # another user's whole run fits between two tokens of this one

    def watch(texts):
        between.append(test.run(CHOSEN, requests[2]) if len(between) == 3 else texts)

    assert (test.run(CHOSEN, requests[0], watch), between[3], len(between)) == (alone[0], alone[2], 8)


@pytest.mark.parametrize(
    ("agreement", "random", "size", "divergence", "said"),
    [
        (0.9, 0.1, 1.0, 0.1, "The steering replicates at a strength of 2: A's and B's effects agree at 0.90, against"),
        (0.65, 0.0, 1.0, 0.1, "does not replicate"),
        (0.85, 0.8, 1.0, 0.1, "does not replicate"),
        (0.9, 0.1, 0.25, 0.1, "B's effect is 0.25 times the size of A's"),
        (0.9, 0.1, 1.0, 9.0, "The text has fallen apart at this strength"),
    ],
)
def test_the_sentence_weighs_the_control_the_size_and_the_state_of_the_text(agreement, random, size, divergence, said):
    assert said in sentence(Dose(2.0, agreement, random, size, 0.1, divergence, 0.1), 4.0)


def test_the_command_prints_what_python_returns(saes, corpus, cli):
    arguments = "steer", *saes[:2], "--a", 3, "--text", PROMPT, "--length", 5, "--corpus", corpus
    found = steer(*saes[:2], a=3, text=PROMPT, length=5, strength=-2, corpus=corpus)
    printed = json.loads(cli(*arguments, "--strength", -2, "--json").out)
    assert printed == found._asdict() | {"curve": [dose._asdict() for dose in found.curve]}
    assert list(printed["generations"]) == ["clean", "a", "b", "random"]
    assert cli(*arguments, "--strength", -2).out.startswith(found.summary)
    idle = json.loads(cli(*arguments, "--strength", 0, "--json").out)
    assert (idle["agreement"], idle["replicates"], len(set(idle["generations"].values()))) == (None, None, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strength": 17}, "from -16 to 16"),
        ({"strength": np.nan}, "from -16 to 16"),
        ({"length": 257}, "from 1 to 256"),
        ({"length": 0}, "from 1 to 256"),
        ({"seed": -1}, "The seed is -1"),
        ({"peak": 0}, "The peak is 0"),
        ({"a": 48}, "has no feature 48"),
        ({"b": -1}, "has no feature -1"),
        ({"text": " "}, "Give between 1 and"),
        ({"text": tiny.TEXT * 12}, "steering takes 128"),
        ({"length": 127}, "reads at most 128 tokens"),
    ],
)
def test_what_is_past_a_limit_is_refused_before_the_sample_is_read(changes, message, model, monkeypatch):
    monkeypatch.delattr(SteeringTest, "_measure")
    with pytest.raises(InputError, match=message):
        steer(dictionary(0, model), dictionary(1, model), **{"a": 3, "text": PROMPT} | changes)
