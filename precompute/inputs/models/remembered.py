"""Remember what transformers says of a model's config and tokenizer, so that a study is planned without importing it.

An answer is keyed by the content of those files and by the code that gave it. The cache may be deleted at any time.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from cognates.precompute.inputs.files.atomic import write_atomically
from cognates.precompute.inputs.models.model_files import CONFIG, TOKENIZER_PATTERNS, digest, matching

_FILES = [CONFIG, *TOKENIZER_PATTERNS, "added_tokens.json", "chat_template*"]


@cache
def _code() -> tuple[str, str]:
    return version("transformers"), digest(matching(Path(__file__).parent, ["*.py"]))


def files_digest(folder: Path) -> str:
    files = matching(folder, _FILES)
    return " ".join([digest(files), *(file.name for file in files)])


def remembered(compute: Callable[[], Any], folder: Path, *question: object) -> Any:
    """Return the answer to a question about the model in `folder`, as JSON holds it. Errors are not remembered."""
    key = hashlib.sha256(repr([_code(), files_digest(folder), question]).encode()).hexdigest()
    path = Path(constants.HF_ASSETS_CACHE, "cognates", key)
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    answer = json.dumps(compute())
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, answer.encode(), sync=False)
    return json.loads(answer)
