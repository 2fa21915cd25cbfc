"""The bundled corpora on places and mathematics, and what must be absent from them."""

import hashlib
import json
import re
import unicodedata

import pytest

from cognates import data
from cognates.data.held_out import Names, boroughs_of, with_held_out
from cognates.precompute.inputs.text.corpus import find_corpus
from cognates.precompute.jobs.interpreting.probed_hierarchies import find_hierarchy, hierarchies_of, unseen_texts
from cognates.precompute.store.study_file import read_study

CITY = json.loads((data.HIERARCHIES / "new-york.json").read_bytes())
BOROUGHS = boroughs_of(CITY)
HELD_OUT = [name for names in BOROUGHS.values() for name in names if name in CITY["_held_out"]]
TEXTS = [text for name in ("new-york", "topics") for text in find_corpus(name).documents()]
RELEASED = {
    "addresses.jsonl.xz": "9b7d009c37fa",
    "glosses.jsonl.xz": "47455705cbb3",
    "names.jsonl.xz": "c154406283b7",
    "nouns.jsonl.xz": "b5405feda6b7",
}
SHORT = {"saint": "st", "st": "saint", "fort": "ft", "mount": "mt", "heights": "hts", "park": "pk", "parkway": "pkwy"}


def letters(text):
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower().replace("'", "")


def pattern(part):
    """Match a name whatever its spaces, hyphens, plurals and abbreviations, without the builder's own code."""
    words = (f"(?:{word.removesuffix('s')}|{SHORT.get(word, word)})s?" for word in re.findall(r"\w+", letters(part)))
    return r"\W*".join(words)


def test_half_of_each_borough_is_held_out_by_the_seed():
    assert with_held_out({key: CITY[key] for key in ("New York", "_outside")}) == CITY
    assert all(abs(len(set(names) & set(HELD_OUT)) - len(names) / 2) <= 0.5 for names in BOROUGHS.values())
    assert set(find_hierarchy("new-york").held_out) == set(CITY["_held_out"])


def test_no_text_and_no_name_that_chooses_mentions_a_held_out_neighbourhood():
    parts = {part for name in HELD_OUT for part in re.split(r"(?<!Co)-", re.sub(r" \(\w+\)", "", name))}
    parts |= {"Throggs", "UWS", "Loisaida", "El Barrio", "Rockaways", "Kings Bridge", "Queens Bridge", "Dumbo"}
    mention = re.compile(rf"\b(?:{'|'.join(map(pattern, parts))})\b")
    assert all(mention.search(letters(name)) for name in [*HELD_OUT, "Ft. Greene Pl", "Crown Hts", "Saint Albans"])
    choosing = [name for names in BOROUGHS.values() for name in names if name not in HELD_OUT]
    assert [text for text in TEXTS + choosing if mention.search(letters(text))] == []
    assert sum(any(name in text for text in TEXTS) for name in choosing) > 30


@pytest.mark.parametrize("text", ["Throggs Neck", "KINGS BRIDGE", "Crown Hts-Utica Av", "Waldorf Astória", "Coop City"])
def test_the_builder_knows_a_name_in_other_spellings(text):
    assert Names(HELD_OUT).mentioned_in(text)
    assert not Names(HELD_OUT).mentioned_in("Prospect Park, Brooklyn")


def test_the_cities_are_absent_from_the_towns_of_their_countries():
    concepts = find_hierarchy("cities").concepts
    countries = {concept.name: concept.texts for concept in concepts if concept.depth == 2}
    assert (len(concepts), len(countries), {len(texts) for texts in countries.values()}) == (17, 12, {40})
    towns = [one.text for one in find_corpus("topics").records("topic") if one.topic in countries]
    assert len(towns) > 900
    assert not {text.split(",")[0] for text in towns} & set(concepts[0].texts)


def test_the_released_corpora_keep_their_bytes():
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in data.TEXT.glob("*.xz")}
    assert digests.items() >= RELEASED.items()


@pytest.mark.parametrize("quick", [False, True])
def test_the_demos_ladder_of_names_keeps_the_same_texts_out_of_training_as_when_it_was_released(quick):
    """Those texts are in its dictionaries' keys, so one more or less would train them again."""
    study = read_study(data.STUDIES / "demo.toml", quick)
    asked, (names,) = hierarchies_of(study, data.STUDIES), (one for one in study.ladders if one.name == "names")
    texts = unseen_texts(study, data.STUDIES, asked, names)
    assert hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12] == "c109863fa299"
    assert [one.hierarchy.name for one in asked if one.applies_to("names")] == ["plants-and-animals"]
