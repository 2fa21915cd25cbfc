"""Messages and help lines."""

import re

import streamlit as st

from cognates.precompute.store.manifest import read_heartbeat
from cognates.precompute.store.reader import StudyReader

HELP = {
    "recovery": "The share of A's effect that B's direction could restore, given A's timing and a fitted scale.",
    "swap": "The share that B's feature does restore, firing by itself. 0 if it is silent; negative if it does harm.",
    "alpha": "The scale on B's direction that restores most. Negative means that the direction is reversed.",
    "crossfit_recovery": "R with alpha fitted on the other half of the contexts.",
    "contexts": "Places where A's feature fires and the pair was tested.",
    "cosine": "Between the two decoder directions.",
    "cost": "The composite of direction, activation and support: 0 for identical features.",
    "correspondence": "The mass that transport moves between real features, each unit worth 1 minus its cost.",
    "swap_children": "The share of the parent's effect that all its children restore, each firing by itself.",
    "swap_best_child": "The same for the one child that did best on the main text.",
    "retention": "The highest threshold at which it appears in every larger dictionary.",
    "auc": "On held-out texts, the chance that it fires more on the concept's than on a negative. 0.5 is chance.",
    "shuffled": "The mean AUC of the same choosing and scoring on shuffled labels.",
    "ceiling": "The held-out AUC of a linear probe on the model's own vectors.",
    "projection_auc": "The AUC of the projection on the feature's direction, which does not suffer from its silence.",
    "dot": "Its direction against that of the feature chosen in the largest dictionary.",
    "frequency": "The share of the main text's tokens, or texts, on which it fires.",
    "lowest_swap": "Its weakest partner's swap score.",
    "atomicity": "Its best dot product with the ladder's largest dictionary.",
    "coverage": "The share of the child's firings on which the parent fires too.",
    "label_auc": "How well the label tells 10 unseen texts where it fires from 10 where it does not. 0.5 is chance.",
    "pw_mcc": "Mean absolute cosine under the best one-to-one assignment.",
}


def literal(text: str) -> str:
    """For the places that read Markdown. The joiner also stops links and emoji, which outlive escaping."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
    return re.sub(r"(\\[:@]|(?i:www))(?=\S)", "\\1\u2060", escaped)


def figure(value: float | None, digits: int = 3) -> str:
    return "none" if value is None or value != value else f"{value:.{digits}f}"


def missing(
    study: StudyReader,
    what: str,
    cure: str = "Run `cognates compare` on two SAEs of one model and hook.",
    needs_text: bool = True,
) -> None:
    """Say why a table is not there, and what makes it."""
    if read_heartbeat(study.root):
        st.info(f"Still computing {what}. This page fills as jobs finish.")
    elif needs_text and study.manifest.settings.get("weights_only"):
        st.info(f"This study compares weights only. For {what}, run `cognates compare` without `--weights-only`.")
    elif any(job.state != "done" for job in study.manifest.jobs):
        st.info(f"The run stopped before {what}. Run the same command again: finished jobs are kept.")
    else:
        st.info(f"This study does not include {what}. {cure}")


def missing_ladder(study: StudyReader) -> None:
    missing(study, "a ladder", "Run `cognates compare` on SAEs of different widths.", needs_text=False)
