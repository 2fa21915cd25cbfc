"""A click draws its whole page again, and most of the page's queries are those of the click before."""

import json
import threading
from collections import OrderedDict
from pathlib import Path

import pyarrow as pa

from cognates.precompute.store.reader import Parameters, StudyReader

KEPT, LARGEST_BYTES = 256, 1 << 20


class RememberingReader(StudyReader):
    """Safe because a reader's tables never change: a changed study gets a new reader."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._answers: OrderedDict[tuple[str, str], pa.Table] = OrderedDict()
        self._answers_lock = threading.Lock()

    def arrow(self, query: str, parameters: Parameters = None) -> pa.Table:
        key = query, json.dumps(parameters, default=lambda value: value.tolist())  # repr would elide long arrays
        with self._answers_lock:
            if key in self._answers:
                self._answers.move_to_end(key)
                return self._answers[key]
        answer = super().arrow(query, parameters)
        if answer.nbytes <= LARGEST_BYTES:
            with self._answers_lock:
                self._answers[key] = answer
                if len(self._answers) > KEPT:
                    self._answers.popitem(last=False)
        return answer
