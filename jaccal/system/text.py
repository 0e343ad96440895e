"""From a text file's bytes to its text."""

import codecs

import chardet

from jaccal.errors import InputError

MARKED = ("utf-8-sig", "utf-16", "utf-32")  # A byte order mark outranks an encoding that is named.
# In a table, a few accents fit several code pages almost equally. The commonest wins a near tie.
ODDS: dict[str | None, float] = {"cp1252": 1.25}
NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7")


def decode(content: bytes, source: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and its encoding, which is guessed unless it is given."""
    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=max(len(content), 1),
        compat_names=False,
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * ODDS.get(guess["encoding"], 1))
    name = "utf-8" if best["encoding"] in (None, "ascii") else str(best["encoding"])
    if encoding and name not in MARKED:
        name = _known(encoding).removesuffix("-sig")
    if name == "utf-16" and content.startswith(codecs.BOM_UTF16_BE):
        name = "utf-16-be"  # Python would write the other byte order back.
    try:
        text = content.decode(name)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}, line {line}: the bytes {content[error.start : error.end]!r} are not "
            f"{error.encoding}. The file is cut short or mixes encodings. Export it again, or name "
            "a table's encoding with --encoding."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{source}, line {line}: a zero byte. The file is damaged, or is not text."
        )
    return text, name


def _known(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        if name not in NOT_FOR_FILES and "a".encode(name):
            return name
    except (LookupError, ValueError):
        pass
    raise InputError(f"{encoding!r} is not an encoding of text files. Try utf-8 or cp1252.")
