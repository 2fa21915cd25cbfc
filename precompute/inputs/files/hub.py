"""Get files from the Hugging Face hub.

A name resolves to the hub's newest commit, or to the cached one when offline. Within `pinned`, it is the commit
that a study recorded.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants, model_info, resolve_revision, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import filter_repo_objects

from cognates.core.errors import InputError

log = logging.getLogger("cognates")
COMMIT = r"^[0-9a-f]{40}$"


class _Remote(NamedTuple):
    commit: str
    files: list[str]


@dataclass
class _Pins:
    commits: Mapping[str, str] | None
    check: bool
    ask: bool
    wait: bool
    answers: dict[str, _Remote | str] = field(default_factory=dict)  # so that a push cannot split one plan
    noted: set[str] = field(default_factory=set)


_pins: ContextVar[_Pins | None] = ContextVar("pins", default=None)


@contextmanager
def pinned(
    commits: Mapping[str, str] | None, check: bool = False, ask: bool = True, wait: bool = False
) -> Iterator[None]:
    """Within this context, resolve hub names to the commits that a study recorded.

    Args:
        commits: By `with_revision`. None is a study that recorded none, and was made from the cached copies.
        check: Whether to ask the hub all the same, and say if it has a newer commit.
        ask: False keeps to the cache, so that nothing is downloaded.
        wait: Whether to leave models' weights for `finish` to download, when a job first needs them.
    """
    token = _pins.set(_Pins(commits, check, ask, wait))
    try:
        yield
    finally:
        _pins.reset(token)


def with_revision(name: str, revision: str | None) -> str:
    return f"{name}@{revision}" if revision else name


def commit_at(path: Path, revision: str | None = None) -> dict[str, str]:
    """Return {name: commit} for a path in the hub's cache, or {} for any other path."""
    found = re.search(r"/models--([^/]+)/snapshots/([0-9a-f]{40})(/|$)", path.as_posix())
    return {with_revision(found[1].replace("--", "/"), revision): found[2]} if found else {}


def _cause(error: Exception, revision: str | None) -> str:
    if isinstance(error, GatedRepoError):
        return "it is gated, so accept its terms on the hub and run `hf auth login`"
    if isinstance(error, RevisionNotFoundError):
        return f"the hub has no revision '{revision}' of it"
    if isinstance(error, RepositoryNotFoundError):
        return "the Hugging Face hub has no such repository"
    return f"it is not cached, and the Hugging Face hub cannot be reached or refused ({type(error).__name__})"


def _ask(repository: str, revision: str | None) -> _Remote | str:
    """Return the hub's commit and files at a revision, or the reason why the request failed."""
    if (pins := _pins.get()) and not pins.ask:
        return "it is not cached"
    answers, name = pins.answers if pins else {}, with_revision(repository, revision)
    if name not in answers:
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            found = model_info(repository, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
            answers[name] = _Remote(str(found.sha), [file.rfilename for file in found.siblings or ()])
        except Exception as error:  # the HTTP client's errors share no base with the hub's
            answers[name] = _cause(error, revision)
    return answers[name]


def _snapshot(repository: str, revision: str | None) -> Path | None:
    try:  # without patterns, since the library refuses a folder that lacks any file that matches one
        return Path(snapshot_download(repository, revision=revision, allow_patterns=[], local_files_only=True))
    except (OSError, ValueError):
        return None


def _pin(repository: str, revision: str | None) -> str | None:
    """Return the commit to which the study pins a name, if any."""
    if (pins := _pins.get()) is None:
        return None
    name = with_revision(repository, revision)
    if pins.commits is None:
        return folder.name if (folder := _snapshot(repository, revision)) else None
    if (commit := pins.commits.get(name)) and pins.check and name not in pins.noted:
        pins.noted.add(name)
        if isinstance(newest := _ask(repository, revision), _Remote) and newest.commit != commit:
            log.warning(
                f"{name} has changed on the hub. This study keeps the commit {commit[:7]} that it was made with. "
                "To use the new one, choose a new folder with --out."
            )
    return commit


def cached(repository: str, revision: str | None = None) -> Path | None:
    """Return the cached folder of the commit that a name means, which may hold only some of its files."""
    if commit := _pin(repository, revision):
        return _snapshot(repository, commit)
    remote = _ask(repository, revision)
    return _snapshot(repository, remote.commit if isinstance(remote, _Remote) else revision)


def listing(repository: str) -> list[str] | None:
    """List the repository's files, or return None if the request fails."""
    remote = _ask(repository, _pin(repository, None))
    return remote.files if isinstance(remote, _Remote) else None


def _matching(files: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return list(filter_repo_objects(files, allow_patterns=list(patterns))) if patterns else []


def _download(
    repository: str,
    remote: _Remote,
    choices: Sequence[Sequence[str]],
    complete: Callable[[Path], bool],
    extras: Sequence[str],
    wait: bool,
) -> Path | None:
    folder = _snapshot(repository, remote.commit)
    if lacking := [name for name in _matching(remote.files, extras) if not (folder and (folder / name).exists())]:
        folder = Path(snapshot_download(repository, revision=remote.commit, allow_patterns=lacking))
    if wait and folder and any(_matching(remote.files, patterns) for patterns in choices):
        return folder
    for patterns in choices:
        if not (folder and complete(folder)):
            folder = Path(snapshot_download(repository, revision=remote.commit, allow_patterns=list(patterns)))
    return folder if folder and complete(folder) else None


def fetch(
    repository: str,
    revision: str | None,
    choices: Sequence[Sequence[str]],
    complete: Callable[[Path], bool],
    cure: str,
    extras: Sequence[str] = (),
    whole: bool = True,
    can_wait: bool = False,
) -> Path:
    """Download each choice of file patterns in turn until the folder is `complete`, and return that folder.

    `extras` match files that are fetched if the hub has them, and that a cached folder may lack. Unless the files are
    `whole`, a newer commit does not take the place of the cached one for those who load it offline. With `can_wait`,
    a context that waits gets the folder with only the extras.
    """
    pins, commit = _pins.get(), _pin(repository, revision)
    held = _snapshot(repository, commit or revision)
    held = held if held and complete(held) else None
    if held and commit and pins and pins.commits and not pins.check:
        return held
    # With a whole copy of another commit at hand, a failed download falls back to that, so it is tried now.
    remote, wait = _ask(repository, commit or revision), bool(can_wait and pins and pins.wait and not held)
    cause = remote if isinstance(remote, str) else "the hub's copy lacks the files needed"
    if isinstance(remote, _Remote):
        try:
            folder = _download(repository, remote, choices, complete, extras, wait)
        except Exception as error:  # the HTTP client's errors share no base with the hub's
            folder, cause = None, _cause(error, commit or revision)
        if folder:
            named = _snapshot(repository, revision)
            if not commit and (named is None or (whole and named != folder and complete(folder))):
                with suppress(Exception):  # points the cache's name at the commit, now that its files are here
                    resolve_revision(repository, revision=revision)
            return folder
        if held and held.name != remote.commit:
            log.warning(f"Using the cached commit {held.name[:7]} of {repository}. Its newest cannot be had: {cause}.")
    if held:
        return held
    raise InputError(f"Cannot get '{with_revision(repository, commit or revision)}': {cause}. {cure}")


def finish(folder: Path, choices: Sequence[Sequence[str]], complete: Callable[[Path], bool], cure: str) -> None:
    """Download what `fetch` left for later, at the commit that the folder holds."""
    for repository, commit in () if complete(folder) else commit_at(folder).items():
        with pinned({}):
            fetch(repository, commit, choices, complete, cure)
