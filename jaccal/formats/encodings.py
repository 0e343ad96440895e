"""From a text file's bytes to its text."""

import codecs
import re
from dataclasses import dataclass

from jaccal.errors import InputError

# UTF-32 comes first, as its little-endian mark starts with UTF-16's.
MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
OTHER_FILES = {
    b"PK\x03\x04": "a workbook or a zip",
    b"\x1f\x8b": "gzip",
    b"PAR1": "Parquet",
    b"$FL": "SPSS",
    b"\xd0\xcf\x11\xe0": "a workbook",
}
SAMPLE = 200_000


@dataclass(frozen=True)
class Decoded:
    """Text, and how to encode it again."""

    text: str
    encoding: str
    byte_order_mark: bool


def decode(content: bytes, source: str, encoding: str | None) -> Decoded:
    """Decode with the encoding given, or else the one that the bytes show."""
    for start, what in OTHER_FILES.items():
        if content.startswith(start) and b"\0" in content[:SAMPLE]:
            raise InputError(f"{source} is not text but {what}. Unpack it, or mend its extension.")
    marked = next((name for name, mark in MARKS.items() if content.startswith(mark)), None)
    body = content[len(MARKS[marked]) :] if marked else content
    try:
        name = marked or codecs.lookup(encoding or _guess(body, source)).name.removesuffix("-sig")
        text = body.decode(name)
    except LookupError:
        raise InputError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        raise _undecodable(body, source, error) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{source}, line {line}: a zero byte. The file is damaged, or is not text."
        )
    return Decoded(text.lstrip("\ufeff"), name, marked is not None)


def _guess(body: bytes, source: str) -> str:
    head = body[:1000]
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        body.decode("utf-8")
    except UnicodeDecodeError as error:
        lenient = body.decode("utf-8", "ignore")
        proper = len(lenient.encode()) - len(lenient)
        cut_short = error.end == len(body) and error.end - error.start > 1
        if cut_short or proper > len(body) - len(lenient.encode()):
            raise _undecodable(body, source, error) from None
    else:
        return "utf-8"
    # Detectors confuse the Western code pages, whose accents come one at a time. Ask one only
    # about scripts in which whole words are beyond ASCII.
    runs = re.findall(rb"[\x80-\xff]+", body[:SAMPLE])
    if sum(map(len, runs)) > 2.5 * len(runs):
        from charset_normalizer import from_bytes

        if found := from_bytes(body).best():
            return found.encoding
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", body) else "cp1252"


def _undecodable(body: bytes, source: str, error: UnicodeDecodeError) -> InputError:
    line = body.count(b"\n", 0, error.start) + 1
    return InputError(
        f"{source}, line {line}: the bytes {body[error.start : error.end]!r} are not "
        f"{error.encoding}. The file is cut short or mixes encodings. Export it again, or name "
        "its encoding with --encoding."
    )
