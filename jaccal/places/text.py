"""From a text file's bytes to its text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO

import chardet

from jaccal.errors import InputError

BLOCK = 2**23  # Bytes.
MARKED = ("utf-8-sig", "utf-16", "utf-32")  # A byte order mark outranks an encoding that is named.
NOT_FOR_FILES = ("idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape", "utf-7")


def decode(content: bytes, source: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and its encoding, which is guessed unless it is given."""
    name = encoding_of(io.BytesIO(content), encoding)
    return "".join(blocks(io.BytesIO(content), source, name)), name


def encoding_of(file: IO[bytes], encoding: str | None = None) -> str:
    """Name a file's encoding, from its start and from where it first leaves ASCII."""
    sample = file.read(BLOCK)
    if sample.isascii():
        sample += next((b for b in iter(partial(file.read, BLOCK), b"") if not b.isascii()), b"")
    guess = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=max(len(sample), 1),
        compat_names=False,
    )["encoding"]
    name = "utf-8" if guess in (None, "ascii") else str(guess)
    if encoding and name not in MARKED:
        name = _known(encoding).removesuffix("-sig")
    if name == "utf-16" and sample.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"  # Python would write the other byte order back.
    return name


def blocks(file: IO[bytes], source: str, encoding: str) -> Iterator[str]:
    """Yield a file's text in blocks. All but the last end with a line."""
    decoder, line, rest = codecs.getincrementaldecoder(encoding)(), 1, ""
    for content in chain(iter(partial(file.read, BLOCK), b""), [b""]):
        try:
            text = rest + decoder.decode(content, final=not content)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{source}, line {line}: the bytes {error.object[error.start : error.end]!r} are "
                f"not {error.encoding}. The file is cut short or mixes encodings. Export it again, "
                "or name a table's encoding with --encoding."
            ) from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{source}, line {line}: a zero byte. The file is damaged, or is not text."
            )
        end = text.rfind("\n") + 1 if content else len(text)
        line, rest = line + text.count("\n"), text[end:]
        yield text[:end]


def _known(encoding: str) -> str:
    with suppress(LookupError, ValueError):
        name = codecs.lookup(encoding).name
        if name not in NOT_FOR_FILES and "a".encode(name):
            return name
    raise InputError(f"{encoding!r} is not an encoding of text files. Try utf-8 or cp1252.")
