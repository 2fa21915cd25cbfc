"""Pack one part of the corpus into sequences of tokens."""

import hashlib
import logging
import re
from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from pathlib import Path

import numpy as np

from cognates.core.dictionaries.features import Shard
from cognates.core.errors import InputError
from cognates.precompute.engine.job import Cost, Job, Work
from cognates.precompute.inputs.models.language_model import first_token, load_tokenizer
from cognates.precompute.inputs.models.model_source import ModelSource
from cognates.precompute.inputs.models.remembered import remembered
from cognates.precompute.inputs.models.tokenising import (
    chat_template,
    counted_positions,
    encode_passages,
    pack,
    render_chat,
)
from cognates.precompute.inputs.text import passages
from cognates.precompute.inputs.text.chats import Chat
from cognates.precompute.inputs.text.corpus import Corpus
from cognates.precompute.inputs.text.documents import Document
from cognates.precompute.jobs.vectors import RowFile

_LIKE_BOS = re.compile(r"<[^\s<>]+>|\[[A-Z]{3}\]")  # if the text has no such token, no tokenizer is loaded


def reading_of(corpus: Corpus, model: ModelSource) -> tuple[str | None, bool]:
    """Return the `template` and `single_bos` with which a model reads a corpus, judged by the corpus's opening.

    Both stay at their defaults for plain text, so that its keys do.
    """
    folder, read = model.tokenizer_folder or model.folder, partial(_reading_of, corpus, model)
    return read() if corpus.streamed else tuple(remembered(read, folder, "reading", corpus.content))


def _reading_of(corpus: Corpus, model: ModelSource) -> tuple[str | None, bool]:
    opening = corpus.opening()
    chats = [document.structure for document in opening if isinstance(document.structure, Chat)]
    structured = any(document.structure for document in opening)
    if not structured and not any(_LIKE_BOS.search(document.text) for document in opening):
        return None, False
    tokenizer = load_tokenizer(model)
    for chat in chats:  # so that a model that cannot read them stops the run before it begins
        render_chat(model, tokenizer, chat)
    template = hashlib.sha256(repr(chat_template(model, tokenizer)).encode()).hexdigest() if chats else None
    bos = tokenizer.convert_ids_to_tokens(first_token(tokenizer))
    return template, structured or any(bos in document.text for document in opening)


class Tokens(Job):
    area = "activations"
    uses_device = False

    corpus: Corpus
    model: ModelSource
    part: str
    train_share: float
    count: int
    context: int
    prepend_bos: bool
    _: KW_ONLY
    template: str | None = None  # a hash of the chat template, which a local model's own hash leaves out
    single_bos: bool = False  # the corpus has BOS tokens of its own, so a sequence may already start with one

    @property
    def label(self) -> str:
        return f"Tokenise the {self.part} text"

    def cost(self, root: Path) -> Cost:
        return Cost(1 + self.count / 2e5, 20 * self.count)

    def shard(self, work: Work) -> Shard:
        return Shard(*(np.load(work.folder(self) / f"{name}.npy") for name in Shard._fields))

    def mapped(self, work: Work) -> Shard:
        """Return the shard read-only and left on disk, for a part too large to load."""
        return Shard(*(np.load(work.folder(self) / f"{name}.npy", mmap_mode="r") for name in Shard._fields))

    def anchors(self, work: Work) -> np.ndarray:
        """Return where in the text each counted token ends, which is the same under any tokenizer."""
        return np.load(work.folder(self) / "anchors.npy")

    def unread(self, work: Work, texts: list[Document]) -> list[Document]:
        """Return the passages that are not in this shard."""
        held = set(passages.names_in(self.anchors(work)).tolist())
        return [passage for passage in texts if passages.name_of(passage.text + "\n") not in held]

    def packed(self, texts: list[Document], count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield up to `count` tokens in blocks [sequences, context], with which of them count and their anchors."""
        tokenizer = load_tokenizer(self.model)
        bos = first_token(tokenizer) if self.prepend_bos else None
        single_bos = self.single_bos or any(passage.structure for passage in texts)
        wanted, left_over = -(-count // self.context), np.empty((2, 0), np.int64)  # sequences
        for encoded in encode_passages(self.model, tokenizer, texts):
            packed, left_over = pack(np.concatenate([left_over, encoded], axis=1), self.context, bos, single_bos)
            tokens, anchors = packed[:, :wanted]
            yield tokens, counted_positions(tokenizer, tokens), anchors
            if not (wanted := wanted - len(tokens)):
                break

    def run(self, work: Work) -> None:
        wanted = max(self.count, self.context)  # a shard has at least one sequence
        texts, total = passages.sample_passages(self.corpus, self.part, self.train_share, wanted), 0
        # Written a block at a time, so that memory holds the text and no more.
        token_file = RowFile(work.out / "tokens.npy", np.int32, self.context)
        place_file, anchor_file = (RowFile(work.out / name, np.int64) for name in ("places.npy", "anchors.npy"))
        for tokens, counted, anchors in self.packed(texts, self.count):
            token_file.append(tokens.astype(np.int32))
            place_file.append(np.flatnonzero(counted) + total)
            anchor_file.append(anchors[counted])
            total += tokens.size
            work.advance(min(1, total / self.count))
        if not total:
            raise InputError(
                f"The corpus {self.corpus.name} leaves the {self.part} part less than one "
                f"sequence of {self.context}. Give more text."
            )
        if total < self.count:
            logging.getLogger("cognates").warning(
                f"The corpus has {total:,} tokens for the {self.part} part, of the {self.count:,} asked for."
            )
