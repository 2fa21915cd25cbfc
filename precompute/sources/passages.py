"""Divide a corpus by document into disjoint parts, and draw a shuffled sample of each."""

import hashlib
import heapq
from collections.abc import Iterator

from cognates.core.errors import InputError
from cognates.precompute.sources.corpus import Corpus

TRAIN, MAIN, HELDOUT = "train", "main", "heldout"
PASSAGE_CHARACTERS = 1000  # so that a few long documents cannot fill a shard
CHARACTERS_PER_TOKEN = 8  # generous: English has about 4.5


def _hash(text: str, purpose: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6, person=purpose).digest())


def _fraction(text: str, purpose: bytes) -> float:
    return _hash(text, purpose) / 2**48


def anchors(passage: str, ends: list[int]) -> list[int]:
    """A number for each place in a passage, the same in any sample and under any tokenizer."""
    name = _hash(passage, b"anchor") << 15
    return [name | end for end in ends]


def part_of(document: str, train_share: float) -> str:
    """By the document's content, so that its duplicates land in the same part."""
    place = _fraction(document, b"part")
    return TRAIN if place < train_share else MAIN if place < (1 + train_share) / 2 else HELDOUT


def cut(document: str) -> Iterator[str]:
    """Passages that end at a line, a sentence or a word, whichever can be had."""
    start = 0
    while len(document) - start > PASSAGE_CHARACTERS:
        low, high = start + PASSAGE_CHARACTERS // 4, start + PASSAGE_CHARACTERS
        breaks = (document.rfind(mark, low, high) + 1 for mark in ("\n", ". ", " "))
        end = next(filter(None, breaks), high)
        yield document[start:end].strip()
        start = end
    yield document[start:].strip()


def check(corpus: Corpus, train_share: float, context: int) -> None:
    """Read just far enough to know that every part will have a sequence."""
    lacking = dict.fromkeys([*[TRAIN] * bool(train_share), MAIN, HELDOUT], context * CHARACTERS_PER_TOKEN)
    for document in corpus.documents():
        lacking[part_of(document, train_share)] -= len(document)
        if max(lacking.values()) <= 0:
            return
    raise InputError(
        f"The corpus {corpus.name} has too few documents to fill its {max(lacking, key=lacking.__getitem__)} part. "
        "Give more text, with documents separated by blank lines or one a line."
    )


def sample(corpus: Corpus, part: str, train_share: float, tokens: int) -> list[str]:
    """Enough distinct passages for `tokens`, in an order set by their hashes. Memory follows the sample."""
    budget = tokens * CHARACTERS_PER_TOKEN
    heap: list[tuple[float, str]] = []
    held: set[str] = set()
    size = 0
    for document in corpus.documents():
        if part_of(document, train_share) != part:
            continue
        for passage in cut(document):
            if passage and passage not in held:
                heapq.heappush(heap, (_fraction(passage, b"order"), passage))
                held.add(passage)
                size += len(passage)
        while heap and size - len(heap[0][1]) >= budget:
            dropped = heapq.heappop(heap)[1]
            held.remove(dropped)
            size -= len(dropped)
        if corpus.streamed and size >= budget:
            break
    return [passage for _, passage in sorted(heap, reverse=True)]
