"""What can go wrong, sorted by what the caller should do about it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class JaccalError(Exception):
    """A failure that is not a bug. Its message names the cause and the remedy."""

    exit_status = 1
    blames_input = False  # Whether the table is at fault, and so another table may do better.

    def __init__(self, *args: object, quotes: bool = False, gist: str = "") -> None:
        super().__init__(*args)
        self.quotes = quotes  # Whether the message may hold a piece of a user's file.
        self.gist = gist  # What may be said to those who must not see that.


class InputError(JaccalError, ValueError):
    """Bad input or usage: a retry will fail in the same way."""

    exit_status = 2


class InputTypeError(InputError, TypeError):
    """Input of the wrong type."""


class NoRowsError(InputError):
    """A table has nothing below its header."""


class CheckError(JaccalError):
    """A check or a quality gate failed, and nothing was published."""

    exit_status = 3


class TransientError(JaccalError):
    """A passing fault, such as a locked store or a full disk: try again later."""

    exit_status = 75


class BusyError(TransientError):
    """Something stayed out of reach for a whole wait, so a quick retry would only wait again."""


@contextmanager
def about_the_input() -> Iterator[None]:
    """Put down to the table whatever is refused meanwhile."""
    try:
        yield
    except (InputError, CheckError) as error:
        error.blames_input = True
        raise


class ConvergenceWarning(UserWarning):
    """A calibration stopped before it reached its tolerance."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return ` Did you mean 'x'?` for the known name nearest to `wrong`, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(wrong.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def brief(text: str, most: int = 60) -> str:
    """Shorten long wording. It is cut in the middle, as a grid's questions differ at their ends."""
    text, half = " ".join(text.split()), most // 2
    return text if len(text) <= most else f"{text[:half].rstrip()}…{text[1 - half :].lstrip()}"


def some(items: Iterable[object], most: int = 5) -> str:
    """List the first few items, and count the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def in_full(error: BaseException) -> BaseException:
    """Return the error that was withheld, or the same one if none was."""
    return getattr(error, "withheld", error)
