"""From a dictionary and its peers to a partner, an interval, a verdict and a reason for each feature."""

from typing import NamedTuple

import numpy as np

from cognates.core.swaps import reasons
from cognates.core.swaps.peers import Judges
from cognates.core.swaps.site import Advance, no_progress
from cognates.core.swaps.swap_test import SwapTest
from cognates.core.swaps.verdicts import Judged, Swaps, judge


class Evidence(NamedTuple):
    """The features are those asked about, in their order."""

    judged: Judged
    reasons: np.ndarray  # [features] None where it is reproducible, or was tested by witnesses alone
    partners: np.ndarray  # [targets, features] -1 where there is none, or it was not tested
    swaps: Swaps  # [targets, features]
    groups: np.ndarray  # [targets, features] the members that make a feature `regrouped`, or None


def runner_up_swaps(
    test: SwapTest, features: np.ndarray, quarter: int, matched: np.ndarray | None = None
) -> np.ndarray:
    """Score the features' runners-up on one quarter of the text, having chosen them on the other three.

    matched: a matcher's partners [targets, width of A], or None for each feature's own best.
    """
    firings, targets = test.firings(features), np.arange(len(test.targets))[:, None]
    inside = test.quarters[firings.rows] == quarter
    features = test.enough(firings.take(inside))
    choices = [test.choose(target, features, firings.take(~inside)) for target in range(len(targets))]
    first, runners_up = np.stack([one.partner for one in choices]), np.stack([one.runner_up for one in choices])
    if matched is not None:
        runners_up = np.where(matched[:, features] == first, runners_up, first)
    found = test.score(features, runners_up[..., None], firings.take(inside), np.inf, targets, [test.contexts])
    return found.swap[~np.isnan(found.swap)]


def judge_features(
    test: SwapTest,
    features: np.ndarray,
    mark: float,
    matched: np.ndarray | None = None,
    judges: Judges | None = None,
    advance: Advance = no_progress,
    explain: bool = True,
) -> Evidence:
    """Judge these ascending features. Each one's result is the same whichever others are judged with it.

    matched: a matcher's partners [targets, width of A], or None for each feature's own best.
    judges: the targets that the verdicts rest on. The default is all, as equals.
    explain: False leaves out the reasons that take further tests.
    """
    (choosing, scoring), targets = test.split(features), np.arange(len(test.targets))[:, None]
    is_tested, is_live = np.isin(features, test.enough(scoring)), test.a.is_live[features]
    choices = [test.choose(target, features, choosing) for target in range(len(targets))]
    best = np.stack([choice.partner for choice in choices])
    partners = np.where(is_tested, best if matched is None else matched[:, features], -1)
    swaps = test.score(features, partners[..., None], scoring, mark, targets, advance=lambda done: advance(0.9 * done))
    # A user's head can ignore a feature, which leaves no effect for any partner to restore.
    no_effect = ((partners >= 0) & ~np.isfinite(swaps.swap)).any(axis=0)
    is_tested &= ~no_effect
    counts, by_equals = judges or Judges((True,) * len(targets), True)
    counted = np.flatnonzero(counts)
    judged = judge(Swaps._make(values[counted] for values in swaps), is_tested, is_live, by_equals)

    outlying = reasons.on_outliers(test, features)
    if not test.outliers:  # then it was judged on its other firings, and they explain a failure
        outlying &= ~is_tested
    failed = np.isin(judged.verdict, ["partial", "not_reproduced"])  # a witness's silence needs no reason
    # A failure is explained in the target where the feature fails worst, by the first reason that holds there.
    worst = counted[np.where(swaps.passes, np.inf, np.nan_to_num(swaps.swap, nan=-np.inf))[counted].argmin(axis=0)]
    broader = failed & (swaps.swap[worst, np.arange(len(features))] > mark)
    unexplained = failed & ~outlying & ~broader & (targets == worst) & explain
    passed_over = np.where(unexplained & (best != partners), best, -1)
    mismatched = np.zeros(best.shape, bool)
    if matched is not None:
        mismatched = test.score(features, passed_over[..., None], scoring, mark, targets).passes
    why, groups = np.full(len(features), None), np.full(best.shape, None)
    why[mismatched.any(axis=0)] = "mismatched"
    for target, choice in enumerate(choices):
        at = np.flatnonzero(unexplained[target] & ~mismatched[target])
        grouped = reasons.regrouped(test, target, features[at], choosing, scoring, mark)
        for n, members in grouped.items():
            why[at[n]], groups[target, at[n]] = "regrouped", members.tolist()
        at = np.delete(at, list(grouped))
        timed = reasons.other_timing(test, target, features[at], choice.nearest[at], scoring, mark)
        why[at] = np.where(timed, "other_timing", "missing")
    why[broader] = "broader"
    why[outlying & (failed | ~is_tested)] = "outlier"
    why[~is_tested & ~(outlying & (not test.outliers))] = "rare"
    why[no_effect] = "no_effect"
    why[~is_live] = "dead"
    return Evidence(judged, why, partners, swaps, groups)
