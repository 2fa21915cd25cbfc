"""Pack one part of the corpus into sequences of tokens."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cognates.core.errors import InputError
from cognates.core.features import Shard
from cognates.precompute.jobs.job import Job, Work
from cognates.precompute.sources import passages
from cognates.precompute.sources.corpus import Corpus
from cognates.precompute.sources.language_model import first_token, load_tokenizer, special_tokens
from cognates.precompute.sources.models import ModelSource
from cognates.precompute.store.schemas import Rows


@dataclass(frozen=True, eq=False)
class Tokens(Job):
    area = "activations"

    corpus: Corpus
    model: ModelSource
    part: str
    train_share: float
    count: int
    context: int
    prepend_bos: bool

    @property
    def label(self) -> str:
        return f"Tokenise the {self.part} text"

    @property
    def seconds(self) -> float:
        return 1 + self.count / 2e5

    @property
    def bytes(self) -> int:
        return 20 * self.count

    def shard(self, work: Work) -> Shard:
        return Shard(*(np.load(work.folder(self) / f"{name}.npy") for name in Shard._fields))

    def anchors(self, work: Work) -> np.ndarray:
        """For each counted token, where in the text it ends: the same under any tokenizer."""
        return np.load(work.folder(self) / "anchors.npy")

    def run(self, work: Work) -> Iterable[Rows]:
        texts = passages.sample(self.corpus, self.part, self.train_share, self.count)
        tokenizer = load_tokenizer(self.model)
        body = self.context - self.prepend_bos
        wanted = -(-self.count // self.context) * body
        pieces, total = [], 0  # each [2, tokens]: ids over anchors
        for start in range(0, len(texts), 512):
            # Passages are joined by a newline: a special token in mid-sequence would swamp the statistics.
            batch = [text + "\n" for text in texts[start : start + 512]]
            encoded = tokenizer(batch, add_special_tokens=False, return_offsets_mapping=True)
            for text, ids, spans in zip(batch, encoded.input_ids, encoded.offset_mapping, strict=True):
                pieces.append(np.array([ids, passages.anchors(text, [end for _, end in spans])], np.int64))
                total += len(ids)
            work.advance(min(1, total / wanted))
            if total >= wanted:
                break
        if total < body:
            raise InputError(
                f"The corpus {self.corpus.name} leaves {total} tokens for the {self.part} part, less than one "
                f"sequence of {self.context}. Give more text."
            )
        if total < wanted:
            logging.getLogger("cognates").warning(
                f"The corpus has {total:,} tokens for the {self.part} part, of the {self.count:,} asked for."
            )
        packed = np.concatenate(pieces, axis=1)[:, : min(total, wanted) // body * body].reshape(2, -1, body)
        if self.prepend_bos:
            packed = np.insert(packed, 0, first_token(tokenizer), axis=2)
        tokens, anchors = packed
        counted = ~np.isin(tokens, special_tokens(tokenizer))
        counted[:, 0] = False
        np.save(work.out / "tokens.npy", tokens.astype(np.int32))
        np.save(work.out / "places.npy", np.flatnonzero(counted))
        np.save(work.out / "anchors.npy", anchors[counted])
        return ()
