"""Find and load the SAE that a user names."""

import glob
import re
from pathlib import Path

from cognates.core.dictionary import Dictionary
from cognates.core.errors import InputError
from cognates.precompute.sources import hub, sae_lens_format
from cognates.precompute.sources.sae_lens_format import CONFIG, WEIGHTS


def _is_checkpoint(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / WEIGHTS).is_file()


def find_checkpoint(source: str | Path) -> Path:
    """The folder of a path, or of a hub name such as owner/repository/folder."""
    path = Path(source).expanduser()
    if path.is_file() and path.name in (CONFIG, WEIGHTS):
        path = path.parent
    if _is_checkpoint(path):
        return path.resolve()
    if path.exists():
        inside = sorted(found.parent for found in path.glob(f"*/{WEIGHTS}"))
        cure = f"Name one of those inside it, such as {inside[0]}." if inside else "Name a folder that holds both."
        raise InputError(f"{path} is not an SAELens checkpoint, which has {CONFIG} and {WEIGHTS}. {cure}")
    named = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)/?(.*?)/?", source) if isinstance(source, str) else None
    if not named or Path(path.parts[0]).exists():
        raise InputError(f"{path} does not exist. Give the folder that holds an SAE's {CONFIG} and {WEIGHTS}.")
    repository, inner = named[1], named[2]
    patterns = [glob.escape((Path(inner) / name).as_posix()) for name in (CONFIG, WEIGHTS)]
    cure = f"There is no local folder {path} either. Check the path or the name."
    return hub.fetch(repository, None, [patterns], lambda root: _is_checkpoint(root / inner), cure) / inner


def load_sae(source: str | Path) -> Dictionary:
    """An SAELens checkpoint, with `.encode(x)`, `.decode(z)` and unit `.directions` [m, d]."""
    return sae_lens_format.read(find_checkpoint(source))
