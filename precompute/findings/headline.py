"""The one figure that answers a study, in the words with which every outlet leads and on which the gate decides."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from cognates.core.statistics.bootstrap import FEWEST_SEEDS
from cognates.precompute.findings import overview, peers, record
from cognates.precompute.findings.terms import EFFECTS, FOUND_AGAIN, count, listing, number, percent, share_of
from cognates.precompute.store.reader import StudyReader

MUCH_UNSEEN = 0.03  # of the width: about half of the rest of the interval, with three seeds
POOR_AGREEMENT = 0.85  # a cosine over 0.7 agrees with the model about this often
WITNESS_WORTH = "A witness is an SAE of another width or fit, so its silence says nothing against a feature."
_SOUGHT_IN = {"relative": "a related SAE", "copy": "a copy"}


class Headline(NamedTuple):
    family: str
    measure: str  # reproducibility, confirmed, pw_mcc or chosen
    value: float
    low: float | None
    high: float | None
    relation: str  # of the SAEs in which the features were sought
    claim: str  # the figure in plain words, with no full stop
    notes: tuple[str, ...] = ()  # what was measured, and on which SAEs
    doubts: tuple[str, ...] = ()

    @property
    def interval(self) -> str:
        return "" if self.low is None else f"95% interval {percent(self.low, 1)} to {percent(self.high, 1)}"

    @property
    def sentence(self) -> str:
        return f"{self.claim} ({self.interval})." if self.interval else f"{self.claim}."

    def as_json(self) -> dict[str, object]:
        figures = {key: getattr(self, key) for key in ("family", "measure", "value", "low", "high", "relation")}
        return figures | {"sentence": self.sentence}


def _subject(study: StudyReader, family: str, names: list[str]) -> str:
    if names == overview.names(study) and len(names) > 1:
        return f"these {len(names)} SAEs' features"
    is_whole = names == overview.members(study, family) and len(names) > 1
    return f"the features of '{family}'" if is_whole else f"the features of {listing(names)}"


def agreement(study: StudyReader, family: str) -> tuple[int, int]:
    """Count the pairs that the model tested on which the estimate agrees with it, and all that it tested."""
    found = study.sql(
        """SELECT count(*) FILTER (passes = estimate_passes) AS agreeing, count(*) AS pairs
        FROM partners JOIN dictionaries ON dictionary = source
        WHERE family = ? AND tested_in = 'model' AND estimate_passes IS NOT NULL""",
        [family],
    )
    return int(found.agreeing[0]), int(found.pairs[0])


def _of_estimate(study: StudyReader, row: pd.Series) -> tuple[list[str], list[str]]:
    """Return the notes and the doubts on a figure that is an estimate."""
    if row.tested_in != "activations":
        return [], []
    if pd.isna(row.sample_size) or not row.sample_size:
        return ["This is an estimate, since the swaps were measured in the activations and not in a model."], []
    agreeing, pairs = agreement(study, row.family)
    checked = (
        f"This is an estimate from the activations, corrected by testing {count(row.sample_size, 'feature')} in the "
        f"model. The two agree on {share_of(agreeing, pairs, 'pair')}."
    )
    poor = (
        f"The estimate is poor for '{row.family}': it agrees with the model on only {percent(agreeing / pairs)} of the "
        "sampled pairs. The figure allows for that, but test single features in the model before you rely on them."
    )
    return [checked], [poor] if agreeing < POOR_AGREEMENT * pairs else []


def _of_family(study: StudyReader, row: pd.Series) -> Headline:
    """Word a row of `reproducibility`."""
    names, (notes, doubts) = peers.measured(study, row.family, row.role), _of_estimate(study, row)
    are_seeds = overview.are_seeds(overview.dictionaries(study).loc[names], row.family)
    if row.role == "equal":
        measure, found = "reproducibility", f"found again in another {'seed' if are_seeds else 'of them'}"
        if row.seeds < FEWEST_SEEDS and row.relation == "unrelated":
            notes.append("With two seeds, the interval leaves out how seeds vary.")
        if not are_seeds:
            notes.append("They differ in more than their seed, so they are no one recipe.")
    else:
        measure, found = "confirmed", "confirmed by a witness"
        notes += [WITNESS_WORTH] * (row.relation == "unrelated")
    if row.relation != "unrelated":
        found = f"found again in {_SOUGHT_IN[row.relation]}"
        notes.append("That does not show that they are reproducible, which takes an SAE that was trained apart.")
    if pd.notna(row.unseen) and row.unseen >= MUCH_UNSEEN:
        read = record.shard_shape(study, names[0])
        more = f" than these {read[0] * read[1]:,} tokens" if read else ""
        doubts.append(
            f"About {percent(row.unseen)} of the features of '{row.family}' fired too seldom to be tested, so the "
            f"figure may be too low. The cure is more text{more}."
        )
    claim = f"{percent(row.share, 1)} of {_subject(study, row.family, names)} are {found}"
    if row.tested_in == "activations":
        claim = f"An estimated {claim}"
    notes += peers.unequal(study, row.family, names)
    ends = float(row.low), float(row.high)
    return Headline(row.family, measure, float(row.share), *ends, row.relation, claim, tuple(notes), tuple(doubts))


def _by_weights(study: StudyReader) -> Iterator[Headline]:
    for _, row in peers.by_weights(study).dropna(subset="pw_mcc").iterrows():
        names = overview.members(study, row.family)
        subject = f"These {len(names)} SAEs" if names == overview.names(study) else f"The SAEs of '{row.family}'"
        claim = f"{subject} have a PW-MCC of {number(row.pw_mcc)}"
        claim += "" if pd.isna(row.shared) else f", and share {percent(row.shared)} of their features"
        kept = peers.measured(study, row.family, "equal") or names
        relation, notes = peers.relation(study, row.family), peers.unequal(study, row.family, kept)
        yield Headline(row.family, "pw_mcc", float(row.pw_mcc), None, None, relation, claim, tuple(notes))


def _of_chosen(study: StudyReader) -> Iterator[Headline]:
    judged = study.sql("SELECT dictionary, family, verdict FROM verdicts JOIN dictionaries USING (dictionary)")
    if judged.empty:
        return
    name, family, passed = judged.dictionary[0], judged.family[0], judged.verdict.isin(FOUND_AGAIN).sum()
    relation, by_witnesses = peers.relation(study, family), peers.has_only_witnesses(study, name)
    found = "confirmed by a witness" if by_witnesses else "reproducible"
    notes = [WITNESS_WORTH] * by_witnesses
    if relation != "unrelated":
        found, notes = f"found again in {_SOUGHT_IN[relation]}", []
    verb = "is" if 1 in (passed, len(judged)) else "are"
    claim = f"{passed:,} of {count(len(judged), 'chosen feature')} of {name} {verb} {found}"
    notes += peers.unequal(study, family, [name])
    yield Headline(family, "chosen", float(passed / len(judged)), None, None, relation, claim, tuple(notes))


@lru_cache(2)
def headlines(study: StudyReader) -> list[Headline]:
    """Give each family's figure. A study of the first release has none, nor has one that could test no feature."""
    if overview.chosen(study):
        return list(_of_chosen(study))
    if study.manifest.settings.get("weights_only"):
        return list(_by_weights(study))
    rows = study.sql(
        "FROM reproducibility WHERE EXISTS (FROM partners) ORDER BY list_position(?::VARCHAR[], family)",
        [overview.families(study)],
    )
    return [_of_family(study, row) for _, row in rows.iterrows()]


def meaning(study: StudyReader) -> str:
    """Say what the study's headlines measure, unless they are on chosen features."""
    if study.manifest.settings.get("weights_only"):
        return "That is by weights alone, and does not show that a feature can stand in for another."
    row = study.sql("FROM reproducibility ORDER BY tested_in").iloc[0]
    return (
        f"A feature is found when one feature of the other SAE, swapped in for it, restores over {number(row.mark, 2)} "
        f"of its {EFFECTS[row.tested_in]}."
    )


def notes(study: StudyReader) -> str:
    """Join the headlines' notes. One that does not hold for every family names those for which it does."""
    found, holders = headlines(study), dict[str, list[str]]()
    for one in found:
        for note in one.notes:
            holders.setdefault(note, []).append(f"'{one.family}'")
    said = [note if len(own) == len(found) else f"For {listing(own)}: {note}" for note, own in holders.items()]
    return " ".join(said if overview.chosen(study) or not found else [meaning(study), *said])


def sentences(study: StudyReader) -> list[str]:
    return list(filter(None, [*(one.sentence for one in headlines(study)), notes(study)]))


def cautions(study: StudyReader) -> list[str]:
    return [*peers.cautions(study), *(doubt for one in headlines(study) for doubt in one.doubts)]
