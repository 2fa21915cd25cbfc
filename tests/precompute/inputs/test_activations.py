import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from cognates.core.errors import InputError
from cognates.precompute.inputs.activations import find_activations

ITEMS = torch.randn(24, 3, 5, generator=torch.Generator().manual_seed(0)).half().float()
TEXTS, GROUPS = [f"café {n}" for n in range(24)], [n % 6 for n in range(24)]


def shards(path, array):
    path.mkdir()
    for number, shard in enumerate(array.split(2)):
        np.save(path / f"shard-{number}.npy", shard)


WRITERS = {
    "a.npy": lambda path, array: np.save(path, np.asfortranarray(array.double().numpy())),
    "a.npz": lambda path, array: np.savez(path, activations=array.numpy(), other=np.eye(2)),
    "a.pt": lambda path, array: torch.save(array.clone().requires_grad_(), path),
    "a.safetensors": lambda path, array: save_file({"x": array.half(), "mask": torch.ones(24, 3).int()}, path),
    "a.parquet": lambda path, array: pd.DataFrame({"id": range(24), "x": array.tolist()}).to_parquet(path),
    "folder": shards,
}


def rows_of(stored):
    return np.concatenate(list(stored.rows(np.arange(len(stored.layout.present)))))


@pytest.mark.parametrize("array", [ITEMS, ITEMS[:, 0].contiguous()])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_rows_and_key(tmp_path, monkeypatch, name, array):
    content = find_activations(array, None, {}).content
    monkeypatch.setattr("cognates.precompute.inputs.tensors.BLOCK_VALUES", 35)
    WRITERS[name](tmp_path / name, array)
    stored = find_activations(tmp_path / name, None, {"a": 5})
    np.testing.assert_array_equal(rows_of(stored), array.reshape(-1, 5))
    assert stored.content == content


def test_a_table_of_floats_is_a_matrix_with_its_own_items(tmp_path):
    pd.DataFrame(ITEMS[:, 0].numpy()).rename(columns=str).assign(text=TEXTS).to_parquet(tmp_path / "a.parquet")
    stored = find_activations(tmp_path / "a.parquet", None, {})
    np.testing.assert_array_equal(rows_of(stored), ITEMS[:, 0])
    assert stored.texts == TEXTS


def test_items_of_unequal_length_keep_their_own_rows(tmp_path):
    ragged = [item[: 1 + n % 3].tolist() for n, item in enumerate(ITEMS)]
    pd.DataFrame({"activations": ragged}).to_parquet(tmp_path / "a.parquet")
    stored = find_activations(tmp_path / "a.parquet", None, {})
    assert rows_of(stored).tolist() == [row for item in ragged for row in item]
    assert stored.layout.items.tolist() == [n for n, item in enumerate(ragged) for _ in item]


def test_items_are_read_alike_from_any_table(tmp_path):
    table = pd.DataFrame({"Group": GROUPS, "text": TEXTS})
    table.to_csv(tmp_path / "i.csv", sep=";", encoding="utf-8-sig")
    table.to_json(tmp_path / "i.jsonl", orient="records", lines=True)
    given = table, table.to_dict("list"), table.to_dict("records"), tmp_path / "i.csv", tmp_path / "i.jsonl"
    first, *others = (find_activations(ITEMS, items, {}) for items in given)
    assert first.texts == TEXTS
    assert pd.factorize(first.layout.groups)[0].tolist() == GROUPS
    assert {other.content for other in others} == {first.content}


def test_a_line_is_an_item_even_if_it_is_blank(tmp_path):
    (tmp_path / "i.txt").write_text("\r\n".join(["", *TEXTS[1:], "", ""]))
    assert find_activations(ITEMS, tmp_path / "i.txt", {}).texts == ["", *TEXTS[1:]]


@pytest.mark.parametrize(
    ("content", "items", "message"),
    [
        (ITEMS[..., :4], None, "a reads vectors of 5 numbers, but those in .*a.pt have 4"),
        (ITEMS.index_fill(0, torch.tensor(9), torch.inf), None, "Item 9 of .*a.pt"),
        (ITEMS, TEXTS[1:], "23 items, but the activations have 24"),
        (ITEMS, TEXTS * 3, "72 items, but the activations have 24"),
        (ITEMS, {"words": TEXTS}, "no column 'text'"),
        (ITEMS[None], None, "4 axes"),
        (ITEMS.long(), None, "int64"),
        (ITEMS[:0], None, "empty"),
        ({"x": ITEMS, "y": ITEMS}, None, r"several arrays \(x, y\)"),
        (torch.ones(1).expand(10**9, 5), None, "does not store every value"),
    ],
)
def test_unusable_activations_are_named_with_their_cause(tmp_path, content, items, message):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        find_activations(tmp_path / "a.pt", items, {"a": 5})
