"""Choose the features of B that may stand in for each feature of A, without running the model.

Where A's feature i fires, a swap leaves the error a_i w_i - a_j w_j at the hook. So j's swap there is

    gain = sum(2 cos(i, j) a_i a_j - a_j^2) / sum(a_i^2),

which is high only if j both points the same way and fires with i. Sparse products give it for all of B at once. A
group's swap is the sum of its members' gains, less twice the overlap of each two of them.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from cognates.core.dictionaries.features import Features
from cognates.core.matching.cofiring import dense_product
from cognates.core.matching.search import product_blocks
from cognates.core.swaps.contexts import Contexts

COSINE_SHARE = 0.1  # of a candidate's rating at least, so that of two useless partners the nearer is named
CANDIDATES = 48  # for a group: the features that write most along A's direction where it fires
LEAST_GAIN = 0.02  # by which a member must raise its group's swap


class Group(NamedTuple):
    """Features of B that stand in together. Its swaps are at the hook, on the text that chose it."""

    members: np.ndarray  # the first is the best alone
    shares: np.ndarray  # [members] their Shapley values, which sum to the group's swap
    best_swap: float  # of the first alone
    turns: float  # the share of A's feature that other members write beyond the first, where they lead


class Choice(NamedTuple):
    """The arrays are [features], and hold -1 where B has too few."""

    partner: np.ndarray
    runner_up: np.ndarray
    nearest: np.ndarray  # by cosine alone
    groups: list[Group]  # if they were asked for


def _take_best(ratings: np.ndarray) -> np.ndarray:
    """Return each row's best column, and strike it out of the ratings."""
    rows, best = np.arange(len(ratings)), ratings.argmax(axis=1)
    found = np.where(ratings[rows, best] > -np.inf, best, -1)
    ratings[rows, best] = -np.inf
    return found


def _group(b: Features, own: Contexts, weights: np.ndarray, cosines: np.ndarray, writes: np.ndarray) -> Group:
    """Add the member that raises the swap most, while one raises it enough. The weights make sum(a_i^2) 1."""
    candidates = np.flatnonzero(writes > 0)
    candidates = candidates[np.argsort(-writes[candidates], kind="stable")[:CANDIDATES]]
    codes, directions = b.index[:, candidates][own.rows].toarray(), b.directions[candidates]
    # By torch, since NumPy's threads take longer to wake than such small products do.
    roots, units = torch.from_numpy(codes * np.sqrt(weights)[:, None]), torch.from_numpy(directions)
    overlaps = ((roots.T @ roots) * (units @ units.T)).numpy()
    alone = 2 * writes[candidates] - overlaps.diagonal()
    chosen, gains = [], alone.copy()
    while gains.max(initial=0) >= LEAST_GAIN:
        chosen.append(best := gains.argmax())
        gains -= 2 * overlaps[best]
        gains[best] = -np.inf
    members = candidates[chosen]
    shares = 2 * writes[members] - overlaps[np.ix_(chosen, chosen)].sum(axis=1)  # each two halve their overlap
    written = codes[:, chosen] * cosines[members]
    turns = (weights * own.values) @ (written.max(axis=1, initial=0) - written[:, :1].sum(axis=1))
    return Group(members, shares, float(alone[chosen[:1]].sum()), float(turns))


def choose(
    a: Features,
    b: Features,
    features: np.ndarray,
    contexts: Contexts,
    weights: np.ndarray,
    allowed: np.ndarray | None = None,
    groups: bool = False,
    device: str = "cpu",
) -> Choice:
    """Rate B's live or `allowed` features for these features of A, on their contexts, with token weights [rows].

    The cosine counts as one more context, in which the two fire alike. Without any contexts, it alone decides.
    """
    contexts, owners, counts = contexts.of(features)
    ends = np.cumsum(counts)
    scaled = weights[contexts.rows] / np.bincount(owners, weights[contexts.rows] * contexts.values**2)[owners]
    from_contexts = np.minimum(counts / (counts + 1), 1 - COSINE_SHARE).astype(np.float32)[:, None]
    is_used = np.bincount(contexts.rows, minlength=b.index.shape[0]) > 0
    used, columns = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[contexts.rows]
    plain, weighted = (
        sparse.csr_array((values.astype(np.float32), columns, np.append(0, ends)), (len(features), len(used)))
        for values in (scaled, scaled * contexts.values)
    )
    codes = b.by_token[used]
    squares, barred = codes.power(2), np.where(b.is_live if allowed is None else allowed, 0, -np.inf).astype(np.float32)
    on_used, contexts = Features(b.directions, codes.tocsc() if groups else None), contexts._replace(rows=columns)
    partner, runner_up, nearest = np.full((3, len(features)), -1)
    found = Choice(partner, runner_up, nearest, [])
    left, right = (torch.from_numpy(side).to(device, torch.float32) for side in (a.directions[features], b.directions))
    for at, products in product_blocks(left, right, copies=4) if len(features) else ():
        cosines = products.cpu().numpy()
        writes = cosines * dense_product(weighted[at], codes)
        gains = 2 * writes - dense_product(plain[at], squares)
        ratings = (2 * cosines - 1) * (1 - from_contexts[at]) + gains * from_contexts[at] + barred
        partner[at], runner_up[at] = _take_best(ratings), _take_best(ratings)
        nearest[at] = _take_best(cosines + barred)
        for end, count, *rows in zip(ends[at], counts[at], cosines, writes, strict=True) if groups else ():
            own = slice(end - count, end)
            found.groups.append(_group(on_used, contexts.take(own), scaled[own], *rows))
    return found
