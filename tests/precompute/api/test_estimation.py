import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from cognates.precompute import InputError, estimate
from cognates.precompute.store.schemas import TABLES
from support.planted_arrays import DIMENSION, SHARED, OwnSae, activations

ROWS = activations(2000)


@pytest.fixture(scope="module")
def found():
    return estimate(OwnSae(0), OwnSae(1), activations=ROWS)


def test_the_shared_atoms_are_reproducible_with_their_own_partners(found):
    a, b = OwnSae(0).atoms.numpy(), OwnSae(1).atoms.numpy()
    verdicts, pairs = found.verdicts.query("dictionary == 'sae1'"), found.partners.query("source == 'sae1'")
    assert set(verdicts.verdict[a < SHARED]) == {"reproducible"}
    assert (verdicts.verdict[a >= SHARED] == "not_reproduced").mean() > 0.8
    assert (b[pairs.feature_b[a < SHARED]] == a[a < SHARED]).all()
    assert found.low < found.share == (found.verdicts.verdict == "reproducible").mean() < found.high
    assert set(found.verdicts.tested_in) == {"activations"}


def test_the_tables_have_the_columns_of_the_views(found):
    assert list(found.verdicts) == TABLES["verdicts"].schema.names
    assert list(found.partners) == TABLES["partners"].schema.names


def test_a_swap_is_what_the_partner_writes_where_the_feature_fires():
    rows = ROWS / ROWS.norm(dim=1, keepdim=True)  # so that every row has one weight
    groups = np.arange(len(rows)) % 4
    saes = OwnSae(0).eval(), OwnSae(1).eval()
    pairs = estimate(saes, activations=rows, groups=groups).partners.query("source == 'sae1'")
    with torch.no_grad():
        a, b = (
            (sae.encode(rows)[:, :, None] * sae.decoder.weight.T).numpy()[:, pairs[column]]
            for sae, column in zip(saes, ("feature_a", "feature_b"), strict=True)
        )
    effects, errors = (a**2).sum(2), ((a - b) ** 2).sum(2) * a.any(2)
    # One of the four groups chose the partners, and the other three score them.
    plain = [1 - errors[groups != n].sum(0) / effects[groups != n].sum(0) for n in range(4)]
    assert sum(np.allclose(pairs.swap, swaps, atol=1e-4) for swaps in plain) == 1


def test_every_form_of_an_sae_gives_one_answer(found, tmp_path):
    a, b = OwnSae(0), OwnSae(1)
    weight, bias, directions = (one.detach().numpy() for one in (*b.encoder.parameters(), b.decoder.weight))
    in_numpy = (lambda x: (x @ weight.T + bias).astype(np.float64).clip(min=0), directions)
    for saes in (
        {"x": (a.encode, a.decoder.weight.T), "y": in_numpy},
        [a.save(tmp_path / "x"), b.save(tmp_path / "y")],
    ):
        other = estimate(saes, activations=ROWS.numpy())
        assert list(other.verdicts.dictionary.unique()) == ["x", "y"]
        assert other.share == found.share
        np.testing.assert_allclose(other.partners.swap, found.partners.swap, atol=1e-4)


def test_the_directions_of_a_decoder_without_a_named_matrix_are_found(found):
    sae = OwnSae(1)
    sae.decoder.bias = torch.nn.Parameter(torch.ones(DIMENSION))
    sae.decoder = torch.nn.Sequential(sae.decoder)
    np.testing.assert_allclose(estimate(OwnSae(0), sae, activations=ROWS).partners.swap, found.partners.swap, atol=1e-4)


def test_an_sae_lens_sae_is_estimated_as_it_trains(capfd):
    from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig

    sae, own = TopKTrainingSAE(TopKTrainingSAEConfig(d_in=DIMENSION, d_sae=DIMENSION, k=8)), OwnSae(1)
    sae.W_dec.data = torch.nn.functional.normalize(own.decoder.weight.data.T)
    sae.W_enc.data = sae.W_dec.data.T.clone()
    as_object, as_pair = (estimate(OwnSae(0), one, activations=ROWS) for one in (sae, (sae.encode, sae.W_dec)))
    np.testing.assert_allclose(as_object.partners.swap, as_pair.partners.swap, atol=1e-3)
    assert (sae.training, tuple(capfd.readouterr())) == (True, ("", ""))


def test_positions_of_one_item_are_one_group_and_padding_is_left_out():
    saes, items = (OwnSae(0), OwnSae(1)), ROWS.reshape(200, 10, DIMENSION)
    padded = estimate(saes, activations=torch.nn.functional.pad(items, (0, 0, 0, 3)))
    grouped = estimate(saes, activations=ROWS, groups=[f"item {n // 10}" for n in range(2000)])
    pd.testing.assert_frame_equal(padded.partners, grouped.partners)


def test_copies_of_a_row_in_one_group_do_not_narrow_its_interval():
    def width(rows, groups):
        pairs = estimate(OwnSae(0), OwnSae(1), activations=rows, groups=groups).partners
        return (pairs.high - pairs.low).median()

    copies = ROWS[:400].repeat_interleave(10, 0)
    assert width(copies, torch.arange(4000) // 10) == pytest.approx(width(ROWS[:400], None), rel=0.15)
    assert width(copies, None) < 0.6 * width(ROWS[:400], None)


def test_training_is_left_as_it_was(found, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    a, b, rows = OwnSae(0), OwnSae(1), ROWS.clone().requires_grad_()
    b.decoder.eval()
    a.encode(rows).sum().backward()
    plain = b.encode
    untidy = (lambda x: (torch.rand(1), b.encoder(x.mul_(2) / 2).relu())[1], b.decoder.weight)

    def state():
        modes = [module.training for sae in (a, b) for module in sae.modules()]
        tensors = torch.get_rng_state(), rows, a.encoder.weight.grad, *a.parameters()
        return modes, [one.tolist() for one in tensors], np.random.get_state()[1].tolist(), torch.is_grad_enabled()

    before = state()
    with torch.autocast("cpu"):
        results = [estimate(a, other, activations=rows) for other in (untidy, (plain, b.decoder.weight))]
    assert state() == before
    for result in results:
        np.testing.assert_allclose(result.partners.swap, found.partners.swap, atol=1e-5)
    assert (tuple(capfd.readouterr()), list(tmp_path.iterdir()), list(recwarn)) == (("", ""), [], [])


@pytest.mark.process
def test_no_model_library_or_database_is_imported(tmp_path):
    script = f"""
import sys, torch
from cognates.precompute import estimate
eye = torch.eye(8)
estimate((torch.relu, eye), (torch.relu, eye), activations=torch.rand(64, 8))
print(*{{"chardet", "xopen", "safetensors", "huggingface_hub", "pydantic", "sklearn", "psutil"}} & set(sys.modules))
estimate({[str(OwnSae(seed).save(tmp_path / f"s{seed}")) for seed in (0, 1)]}, activations=torch.randn(64, {DIMENSION}))
print(*{{"transformers", "sae_lens", "transformer_lens", "streamlit", "duckdb"}} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.stdout.strip(), done.stderr) == ("", "")


def changed(encode=lambda codes: codes, directions=lambda rows: rows):
    sae = OwnSae(1).eval()
    return lambda x: encode(sae.encode(x)), directions(sae.decoder.weight.T)


@pytest.mark.parametrize(
    ("other", "given", "message"),
    [
        (changed(directions=lambda rows: rows.roll(1, 0)), {}, "do not rebuild the activations"),
        (changed(lambda codes: codes * 8), {}, r"Multiplied by 0\.1"),
        (changed(lambda codes: codes / 8), {}, r"Multiplied by 8"),
        (changed(lambda codes: codes - 0.1), {}, "negative codes"),
        (changed(lambda codes: codes / 0), {}, "NaN or infinite codes"),
        (changed(lambda codes: (codes, None)), {}, "returns a tuple"),
        (changed(lambda codes: codes[:, 1:]), {}, "gives 31 codes a row"),
        (type("Headless", (), {"encode": None})(), {}, "Give it as a pair"),
        ([], {}, "at least two SAEs"),
        (changed(), {"activations": ROWS[:, 1:]}, "have 31 numbers a row"),
        (changed(), {"activations": ROWS.index_fill(0, torch.tensor(7), torch.nan)}, "Item 7 .* NaN"),
        (changed(), {"activations": ROWS[0]}, r"Give floats as \[rows"),
        (changed(), {"activations": ROWS * 0}, "all zeros"),
        (changed(), {"groups": range(1999)}, "1,999 items, but the activations have 2,000"),
        (changed(), {"groups": [0] * 2000}, "needs at least 4"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_its_cause(other, given, message):
    with pytest.raises(InputError, match=message):
        estimate(OwnSae(0), other, **{"activations": ROWS} | given)


def test_an_environment_without_the_dependencies_gets_a_cure(tmp_path, monkeypatch):
    saved, rows = [OwnSae(seed).save(tmp_path / f"s{seed}") for seed in (0, 1)], torch.randn(64, DIMENSION)
    monkeypatch.setitem(sys.modules, "cognates.precompute.inputs.saes.checkpoints", None)
    with pytest.raises(InputError, match=r"Give it as a pair"):
        estimate(saved, activations=rows)
    monkeypatch.setattr("scipy.__version__", "1.11.4")
    with pytest.raises(InputError, match=r"needs SciPy 1\.12"):
        estimate(saved, activations=rows)
