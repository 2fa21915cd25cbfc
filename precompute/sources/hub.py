"""Files from the Hugging Face hub, preferring those already on disk."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

from cognates.core.errors import InputError


def fetch(
    repository: str, revision: str | None, choices: Sequence[Sequence[str]], complete: Callable[[Path], bool], cure: str
) -> Path:
    """The repository's folder in the cache. Each choice of file patterns is tried until it is complete."""
    try:
        folder = Path(
            snapshot_download(repository, revision=revision, allow_patterns=list(choices[0]), local_files_only=True)
        )
        if complete(folder):
            return folder
    except (OSError, ValueError):
        pass  # not cached yet
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        for patterns in choices:
            folder = Path(snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
            if complete(folder):
                return folder
        cause = "the hub's copy, or the cached one if the hub is out of reach, lacks the files needed"
    except GatedRepoError:
        cause = "it is gated, so accept its terms on the hub and run `hf auth login`"
    except RevisionNotFoundError:
        cause = f"the hub has no revision '{revision}' of it"
    except RepositoryNotFoundError:
        cause = "the Hugging Face hub has no such repository"
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        cause = f"it is not cached, and the Hugging Face hub cannot be reached or refused ({type(error).__name__})"
    raise InputError(f"Cannot get '{repository}': {cause}. {cure}")
