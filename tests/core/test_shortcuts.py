"""Each shortcut that matters only at real sizes, against the plain way."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from cognates.core import devices
from cognates.core.dictionaries.features import Features
from cognates.core.ladders import baselines
from cognates.core.matching import assignment, candidates, cofiring, search
from cognates.core.matching.matchers import MATCHERS, Problem, match
from cognates.core.matching.pairs import best_first, one_to_one, ranked
from cognates.core.segments import distinct_pairs, leading_within, rank_within
from cognates.core.selection import largest_in_rows
from cognates.core.swaps.contexts import all_contexts
from cognates.core.training.step import Weights, gradients, top_per_batch, top_per_row

quick = settings(derandomize=True, max_examples=25, deadline=None)


def unit(rng, count, dimension=16, copies=0):
    """With `copies` of the first row, which make ties and a crowd that a sample misjudges."""
    rows = rng.standard_normal((count, dimension), np.float32)
    rows[rng.choice(count, copies, replace=False)] = rows[0]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("copies", [0, 400])
def test_the_sampled_search_finds_every_rows_and_columns_largest(monkeypatch, absolute, copies):
    monkeypatch.setattr(search, "BLOCK_CELLS", 300_000)
    rng, count = np.random.default_rng(0), 128
    left, right = unit(rng, 1100), unit(rng, 1500, copies=copies)
    found = search.both_ways(torch.tensor(left), torch.tensor(right), count, absolute, opposites=True)
    cosine = left @ right.T
    size, kept = np.abs(cosine) if absolute else cosine, np.zeros(cosine.shape, bool)
    kept[search.rows_of(found.nearest), found.nearest.indices] = True
    np.testing.assert_allclose(found.nearest.data, cosine[kept], atol=1e-6)
    lowest = np.minimum(np.sort(size, axis=1)[:, -count, None], np.sort(size, axis=0)[-count])
    assert kept[size > lowest + 1e-6].all()
    assert not kept[size < lowest - 1e-6].any()
    assert min(kept.sum(axis=0).min(), kept.sum(axis=1).min()) == count
    assert kept.sum() <= count * sum(cosine.shape)
    assert (found.opposite.toarray()[np.arange(1100), cosine.argmin(axis=1)] < 0).mean() > 0.7


def test_orthogonal_directions_with_nothing_but_ties_keep_their_count():
    found = search.both_ways(torch.eye(1024), torch.eye(1024), 128).nearest
    assert 128 * 1024 <= found.nnz <= 256 * 1024
    assert (found.diagonal() == 1).all()


@quick
@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 6))
def test_leaders_and_greedy_are_those_of_a_full_sort_even_with_ties(seed, size, count):
    rng = np.random.default_rng(seed)
    a, b, score = rng.integers(0, 12, size), rng.integers(0, 9, size), rng.integers(-5, 20, size) / 20
    assert leading_within(a, score, count).tolist() == np.flatnonzero(rank_within(a, -score) < count).tolist()
    np.testing.assert_array_equal(best_first(a, b, score), one_to_one(ranked(a, b, score)))


@pytest.mark.parametrize("shape", [(300, 300), (120, 400), (400, 120)])
def test_assignment_from_a_few_edges_is_the_dense_optimum(monkeypatch, shape):
    monkeypatch.setattr(assignment, "PROMISING", 1)
    rng = np.random.default_rng(0)
    a, b = (Features(unit(rng, count, 8, copies=20)) for count in shape)
    pairs, cosine = assignment.assign(candidates.by_direction(a, b, 400)), (a.directions @ b.directions.T).clip(0)
    assert pairs.score.sum() == pytest.approx(cosine[linear_sum_assignment(cosine, maximize=True)].sum(), abs=1e-3)
    assert len(set(pairs.a)) == len(set(pairs.b)) == pairs.size


def test_renumbering_changes_no_pair_of_transport_without_a_dustbin():
    rng = np.random.default_rng(0)
    a, b, order = Features(unit(rng, 40, 4)), Features(unit(rng, 30, 4)), rng.permutation(40)
    plain, moved = (
        match(MATCHERS["sinkhorn_uniform"].propose, Problem(side, b, candidates.by_direction(side, b, 5)))
        for side in (a, Features(a.directions[order]))
    )
    assert (plain.a.tolist(), plain.b.tolist()) == (order[moved.a].tolist(), moved.b.tolist())


def test_few_pairs_and_many_get_the_same_cofiring(monkeypatch):
    monkeypatch.setattr(cofiring, "BLOCK_CELLS", 300)
    rng = np.random.default_rng(0)
    a, b = (Features(unit(rng, 30), sparse.random_array((200, 30), density=0.2, rng=rng, format="csc")) for _ in "ab")
    rows, columns = rng.permutation(np.indices((30, 30)).reshape(2, -1), axis=1)
    many, few = cofiring.cofiring(a, b, rows, columns), cofiring.cofiring(a, b, rows[:20], columns[:20])
    np.testing.assert_allclose(few, np.array(many)[:, :20], atol=1e-6)


@pytest.mark.parametrize(("width", "count"), [(4096, 1), (4096, 24), (1000, 7), (61, 61)])
def test_the_largest_in_each_row_are_topks(width, count):
    values = torch.randn(9, width, generator=torch.Generator().manual_seed(0))
    found, columns = largest_in_rows(values, count)
    assert torch.equal(columns.sort().values, values.topk(count).indices.sort().values)
    assert torch.equal(found, values.gather(1, columns))


@pytest.mark.parametrize("select", [top_per_row, top_per_batch])
def test_a_step_in_bfloat16_has_nearly_the_same_gradients(select):
    torch.manual_seed(0)
    decoder = torch.nn.functional.normalize(torch.randn(512, 64), dim=1)
    weights, x = Weights(0.3 * decoder, torch.zeros(512), decoder, torch.zeros(64)), torch.randn(256, 64)
    (exact, chosen), (rounded, codes) = (
        gradients(weights, x, 8, select, torch.arange(0, 512, 5), 32, 0.25, dtype) for dtype in (None, torch.bfloat16)
    )
    assert len(codes.values) == len(chosen.values)
    torch.testing.assert_close(codes.values, (x @ weights.encoder.T)[codes.rows, codes.latents])
    for one, other in zip(exact, rounded, strict=True):
        assert torch.cosine_similarity(one.flatten(), other.flatten(), dim=0) > 0.99


@quick
@given(st.integers(0, 999), st.integers(0, 200), st.booleans())
def test_distinct_pairs_are_numpys_whether_or_not_they_come_sorted(seed, size, is_sorted):
    keys = np.random.default_rng(seed).integers(0, 60, size)
    keys = np.sort(keys) if is_sorted else keys
    _, *expected = np.unique(keys, return_index=True, return_inverse=True)
    np.testing.assert_equal(list(distinct_pairs(*np.divmod(keys, 7))), expected)


def firing(density, shape=(700, 30), dtype=np.float32):
    return sparse.random_array(shape, density=density, rng=np.random.default_rng(0), format="csc", dtype=dtype)


@pytest.mark.parametrize("run", [1, 300])
def test_activations_are_looked_up_alike_singly_and_in_long_runs(run):
    rng, index = np.random.default_rng(0), firing(0.3)
    features = np.repeat(rng.integers(30, size=12), run)
    rows = rng.integers(700, size=len(features))
    np.testing.assert_array_equal(Features(unit(rng, 30), index).at(rows, features), index.toarray()[rows, features])


def test_firings_are_listed_strongest_first_with_ties_in_the_order_of_the_text():
    index = firing(0.3)
    index.data = np.ceil(20 * index.data) * np.float32(10) ** (index.indices % 5 - 2).astype(np.float32)
    owners = np.repeat(np.arange(30), np.diff(index.indptr))
    order = np.lexsort((-index.data, owners))
    found = all_contexts(Features(unit(np.random.default_rng(0), 30), index))
    np.testing.assert_equal(tuple(found), (owners[order], index.indices[order], index.data[order]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("density", "is_dense"), [(0.02, False), (0.5, True)])
def test_a_product_of_codes_is_the_same_by_the_dense_path(monkeypatch, dtype, density, is_dense):
    monkeypatch.setattr(cofiring, "BLOCK_CELLS", 60_000)
    monkeypatch.setattr(cofiring, "linear", spy := mock.Mock(side_effect=devices.linear))
    left, right = firing(density, (200, 700), dtype).tocsr(), firing(density, (700, 300), dtype).tocsr()
    found = cofiring.dense_product(left, right)
    np.testing.assert_allclose(found, left.toarray() @ right.toarray(), rtol=100 * np.finfo(dtype).eps)
    assert (found.dtype, spy.called) == (dtype, is_dense)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This build of torch has no oneDNN.")
@pytest.mark.parametrize("rows", [(32,), (3, 37), (1000,)])
@pytest.mark.parametrize("transposed", [False, True])
def test_onednn_multiplies_as_exactly_as_float32_allows(monkeypatch, rows, transposed):
    monkeypatch.setattr(devices, "prefers_onednn", lambda: True)
    rng = np.random.default_rng(0)
    x, weight, bias = (
        torch.from_numpy(rng.standard_normal(size, np.float32)) for size in ((*rows, 256), (300, 256), 300)
    )
    weight, expected = weight.T.contiguous().T if transposed else weight, x.double() @ weight.double().T + bias
    with mock.patch("torch.nn.functional.linear", side_effect=AssertionError):
        torch.testing.assert_close(devices.linear(x, weight, bias).double(), expected, atol=1e-4, rtol=0)
    devices.linear(x.requires_grad_(), weight, bias).sum().backward()
    torch.testing.assert_close(x.grad, weight.sum(0).expand_as(x), atol=1e-4, rtol=0)


def test_batches_are_padded_to_few_sizes_and_by_little(monkeypatch):
    monkeypatch.setattr(devices, "prefers_onednn", lambda: True)
    counts = np.arange(256, 2049)
    padded = np.array([devices.padded_count(int(count), "cpu") for count in counts])
    assert len(set(padded)) <= 25
    assert (counts <= padded).all()
    assert (padded <= 1.125 * counts).all()


def test_k_means_finds_scikit_learns_centroids_from_the_same_start():
    rows = unit(np.random.default_rng(0), 900, 8).astype(np.float64)
    expected = KMeans(12, init=rows[:12], n_init=1, max_iter=baselines.ITERATIONS, tol=0).fit(rows).cluster_centers_
    np.testing.assert_allclose(baselines.lloyd(rows, rows[:12]), expected, atol=1e-9)
