"""Load a folder's tokenizer, and tell whether it is whole or another's can stand in for it."""

from pathlib import Path
from typing import Any

from cognates.core.errors import InputError
from cognates.precompute.inputs.models.model_files import (
    CHAT_TEMPLATE,
    CONFIG,
    TOKENIZER_PATTERNS,
    matching,
    read_settings,
)
from cognates.precompute.inputs.models.remembered import files_digest, remembered

_SETTINGS, _FAST, _ADDED = "tokenizer_config.json", "tokenizer.json", "added_tokens.json"
_VOCABULARIES = [_FAST, "tokenizer.model", "vocab.json", "merges.txt"]
HUB_FILES = [*_VOCABULARIES, _SETTINGS, _ADDED, "special_tokens_map.json", CHAT_TEMPLATE]


def read_tokenizer(folder: Path, name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises the bare Exception
        raise InputError(f"Cannot read the tokenizer of {name}: {error}. Save or download it again.") from error


def _stored_vocabulary(folder: Path) -> dict[str, int]:
    """Return the tokens that a folder's files list, even if they are too few files to make a tokenizer."""
    from tokenizers import Tokenizer

    added = read_settings(folder / _SETTINGS).get("added_tokens_decoder", {})
    found = read_settings(folder / "vocab.json") | read_settings(folder / _ADDED)
    found |= {token["content"]: int(number) for number, token in added.items()}
    return found | (Tokenizer.from_file(str(folder / _FAST)).get_vocab() if (folder / _FAST).is_file() else {})


def has_tokenizer(folder: Path) -> bool:
    """Tell whether a folder holds a whole tokenizer.

    transformers raises no error for a part of one. It makes an empty vocabulary, or invents the special tokens.
    """
    if (folder / _SETTINGS).is_file() and (folder / _FAST).is_file():
        return True
    return bool(matching(folder, TOKENIZER_PATTERNS)) and remembered(lambda: _works(folder), folder, "has a tokenizer")


def _works(folder: Path) -> bool:
    try:
        tokenizer = read_tokenizer(folder, str(folder))
    except InputError:
        return False
    starts = tokenizer.bos_token or tokenizer.eos_token
    if not (folder / _SETTINGS).is_file() and (stored := _stored_vocabulary(folder)) and starts not in stored:
        return False
    return bool(starts) and "ship" in tokenizer.decode(tokenizer.encode("the ship", add_special_tokens=False))


def misfit(folder: Path, lender: Path) -> str | None:
    """Say why the tokenizer in `lender` cannot be the one that the model in `folder` was trained with, or None."""
    return remembered(lambda: _misfit(folder, lender), folder, "misfit", files_digest(lender))


def _misfit(folder: Path, lender: Path) -> str | None:
    configs = (read_settings(place / CONFIG) for place in (folder, lender))
    own_size, size = (config.get("text_config", config).get("vocab_size") for config in configs)
    if own_size and size and own_size != size:
        return f"is for {size:,} embeddings, and it has {own_size:,}"
    tokenizer, settings = read_tokenizer(lender, str(lender)), read_settings(folder / _SETTINGS)
    if lacking := _stored_vocabulary(folder).items() - tokenizer.get_vocab().items():
        return f"lacks its token {min(lacking)[0]!r}"
    settings = read_settings(folder / "special_tokens_map.json") | settings
    if (folder / CHAT_TEMPLATE).is_file():
        settings["chat_template"] = (folder / CHAT_TEMPLATE).read_text("utf-8")
    for key in ("bos_token", "eos_token", "chat_template"):
        stated = settings[key].get("content") if isinstance(settings.get(key), dict) else settings.get(key)
        if stated and stated != getattr(tokenizer, key):
            return f"has another {key}"
    return None
