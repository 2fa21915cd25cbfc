"""The reasons for which a feature fails, and what to do about each."""

from typing import NamedTuple

from cognates.precompute.findings import terms


class Reason(NamedTuple):
    term: str
    meaning: str  # of one feature
    counted: str  # follows a count of features, be it one or many
    advice: str  # in Markdown


# For each value of `verdicts.reason`.
REASONS = {
    "missing": Reason(
        "missing",
        "No feature, small group or direction that does enough of its job was found in the other dictionary.",
        "with no good enough counterpart",
        "Train longer.",
    ),
    "other_timing": Reason(
        "other timing",
        "Its direction is in the other dictionary, but fires elsewhere or at another strength.",
        "whose direction is there but fires otherwise",
        "Rely on the direction, not on the activations. Train longer.",
    ),
    "regrouped": Reason(
        "regrouped",
        "A few features of the other dictionary do its job together.",
        "that only a group of features can replace",
        "Cite the group, not the feature.",
    ),
    "broader": Reason(
        "broader",
        "Its partner in the other dictionary does its job, but fires mostly elsewhere, and so is a broader feature.",
        "whose partner is a broader feature",
        "Cite it as a special case of that partner, or train wider.",
    ),
    "mismatched": Reason(
        "mismatched",
        "Its own best partner passes, but the study's matcher chose another or none.",
        "that the matcher paired wrongly",
        "Set `verdict.method` to `best`.",
    ),
    "outlier": Reason(
        "outlier",
        "Over half of its mass is on outlier tokens, which have over five times the median norm.",
        "firing mostly on outlier tokens",
        "Leave outlier tokens out of the verdicts, to judge it on its other firings.",
    ),
    "rare": Reason(
        "rare",
        terms.VERDICT_MEANINGS["untested"],
        "too rare to test",
        "Read more text, or test this feature by itself, which finds further text for it.",
    ),
    "no_effect": Reason(
        "no effect",
        "Removing it leaves the head's outputs as they were, so no swap can be measured there.",
        "that the head ignores",
        "Leave out `head` to judge it in the activations.",
    ),
    "dead": Reason(
        "dead",
        terms.VERDICT_MEANINGS["dead"],
        "never firing on this text",
        "Read more text, or train with a lower learning rate.",
    ),
}

TRAINING_LONGER = "To see what longer training would gain, run a family with more steps beside this one."
