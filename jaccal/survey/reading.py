"""Read one question's cells into distinct answers, gaps and skips."""

from collections import defaultdict

import numpy as np

from jaccal.codebook.codebook import Codebook, QuestionSpec
from jaccal.runtime.arrays import Ints
from jaccal.survey import patterns, spelling
from jaccal.survey.answers import Answers, Spelling
from jaccal.survey.kinds.choice import Choice
from jaccal.survey.responses import GAP, NOT_APPLICABLE
from jaccal.survey.table import Table


def read_answers(table: Table, name: str, book: Codebook, kind: Choice) -> tuple[Answers, Ints]:
    """Return the answers, and for each row the number of its answer, GAP or NOT_APPLICABLE."""
    spec = book.questions[name]
    spellings, by_row = _spellings(table, spec.members(name))
    counts = np.bincount(by_row, minlength=len(spellings)).tolist()
    column = table.column(spec.members(name)[0])
    gaps, skips = map(column.with_labelled, gap_and_skip_codes(spec, book))
    blanks = _blanks(spellings, gaps) if spec.blank else []
    if spec.blank == "zero":
        for place in blanks:
            spellings[place] = ("0",)
    read = kind.read(name, spec, spellings, (gaps, skips), table.decimal_comma)
    if spec.blank == "skip":
        for place in blanks:
            read[place] = read[place]._replace(is_skip=True)

    def commonest_first(place: int) -> tuple[int, int, list[str]]:
        return -counts[place], len(read[place].text), [cell or "" for cell in spellings[place]]

    meanings = np.array([NOT_APPLICABLE if reading.is_skip else GAP for reading in read], np.int32)
    by_key = defaultdict[str, list[int]](list)
    for place in sorted(range(len(read)), key=commonest_first):
        if not (read[place].is_skip or read[place].is_gap):
            by_key[read[place].key].append(place)
    keys = kind.order(list(by_key), spec, table.column(name))
    for number, key in enumerate(keys):
        meanings[by_key[key]] = number
    answers = Answers(
        tuple(keys),
        tuple(read[by_key[key][0]].text for key in keys),
        tuple(spellings[by_key[key][0]] for key in keys),
        np.array([sum(counts[place] for place in by_key[key]) for key in keys], np.int64),
    )
    numbers = meanings[by_row]
    if isinstance(spec.write_in, str):  # Whoever wrote their own answer in has no gap.
        wrote_in = table.text(spec.write_in).is_not_null().to_numpy()
        numbers[(numbers == GAP) & wrote_in] = NOT_APPLICABLE
    return answers, numbers


def _blanks(spellings: list[Spelling], gaps: list[str]) -> list[int]:
    """Return the places of the spellings whose cells are all empty, or placeholders for a gap."""
    nothing = {"", *(key for key in gaps if key in patterns.PLACEHOLDERS)}
    keys = ({spelling.key_of(cell or "") for cell in cells} for cells in spellings)
    return [place for place, own in enumerate(keys) if own <= nothing]


def _spellings(table: Table, columns: tuple[str, ...]) -> tuple[list[Spelling], Ints]:
    """Return the distinct rows of some columns, and the place of each row's among them."""
    distinct, by_row = spelling.factorised(table.text(columns[0]))
    rows: list[Spelling] = [(cell,) for cell in distinct]
    for name in columns[1:]:
        distinct, own = spelling.factorised(table.text(name))
        pairs, by_row = np.unique(by_row * np.int64(len(distinct)) + own, return_inverse=True)
        rows = [(*rows[p // len(distinct)], distinct[p % len(distinct)]) for p in pairs.tolist()]
    return rows, by_row


def gap_and_skip_codes(spec: QuestionSpec, book: Codebook) -> tuple[list[str], list[str]]:
    """Return the keys of a question's gap codes and not-applicable codes. Its own lists win."""
    own_gaps, own_skips = (spelling.keys_of(c or ()) for c in (spec.missing, spec.not_applicable))
    gaps, skips = (spelling.keys_of(c or ()) for c in (book.missing, book.not_applicable))
    return (
        own_gaps if spec.missing is not None else [c for c in gaps if c not in own_skips],
        own_skips if spec.not_applicable is not None else [c for c in skips if c not in own_gaps],
    )
