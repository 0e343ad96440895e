"""Take some respondents out of a survey, and with them the answers that nobody else gave.

Their rows stay, blank, so that every other row keeps its number.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from jaccal.codebook.codebook import Codebook
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import PENDING
from jaccal.survey import spelling
from jaccal.survey.answers import choices_of
from jaccal.survey.decisions import Decision
from jaccal.survey.question import Question
from jaccal.survey.respondents import ID_JOINER
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey

REMOVED = "(removed)"
LEAST_TELLING = 4  # A shorter text is sought in a sentence only between quotes.
MOST_QUOTED = 20  # Sentences shorten a long text, but keep this much of its start.
LISTED = re.compile(r"'(?:[^']|'')*'|(?<=[( ])-?[\d.]+(?=[,)])")  # An answer in a recode's lists.
Said = Mapping[str, Mapping[str, str]]
"""By question and key, an answer's text."""


@dataclass(frozen=True)
class Erased:
    """A survey without some respondents."""

    survey: Survey
    renamed: dict[str, dict[str, str]]  # By question, the new name of each level that has one.


def rows_of(survey: Survey, id_: str) -> Ints:
    """Find a respondent, a panel's person, or an id in a column that was not taken for one.

    A row's number is nobody's id.
    """
    is_theirs = (survey.ids == id_) & bool(survey.codebook.id) & (id_ != "")
    if survey.panel_rows is not None:
        is_theirs |= survey.panel_rows["person"] == id_
    if survey.aliases is not None and id_:
        is_theirs |= pl.Series((survey.aliases == spelling.hashes(pl.Series([id_]))).any(axis=1))
    return np.flatnonzero(is_theirs.to_numpy())


def is_named(ids: pl.Series, is_barred: Callable[[pl.Series], Bools], is_panel: bool) -> Bools:
    """Return which ids are barred. In a panel, an id starts with its person's."""
    persons = ids.str.split(ID_JOINER).list.first() if is_panel else ids
    return np.asarray(is_barred(ids) | is_barred(persons))


def without_barred(
    survey: Survey, is_barred: Callable[[pl.Series], Bools], donors: Survey | None = None
) -> Survey:
    """Take out those whose ids are barred, and the answers that only they or such `donors` gave."""
    said = defaultdict[str, dict[str, str]](dict)
    others = defaultdict[str, set[str]](set)
    secrets, rows = set[str](), np.arange(0)
    for own in filter(None, (donors, survey)):
        is_theirs = is_barred(own.ids) & bool(own.codebook.id)
        is_theirs |= own.panel_rows is not None and is_barred(own.panel_rows["person"])
        rows = np.flatnonzero(is_theirs)
        secrets.update(own.ids.gather(rows))
        for name, answers in answers_of(own, rows).items():
            said[name] |= answers
        for name, answers in answers_of(own, np.flatnonzero(~is_theirs)).items():
            others[name] |= answers.keys()
    if not secrets:
        return survey
    gone = {name: theirs_alone(answers, others[name]) for name, answers in said.items()}
    secrets.update(text for answers in gone.values() for text in answers.values())
    return without(survey, rows, gone, secrets).survey


def answers_of(survey: Survey, rows: Ints) -> dict[str, dict[str, str]]:
    """Return what some rows said."""
    return {
        q.name: {q.answers.keys[a]: q.answers.texts[a] for a in np.unique(cells[cells >= 0])}
        for q, cells in zip(survey.questions, survey.cells[rows].T, strict=True)
    }


def theirs_alone(said: Mapping[str, str], others: Collection[str]) -> dict[str, str]:
    """Return those of a question's answers, and of their ticks, that no other key holds."""
    shared = {*others, *(part for key in others for part in choices_of(key))}
    ticks = {part: part for key in said for part in choices_of(key) if part not in shared}
    return ticks | {key: text for key, text in said.items() if key not in others}


def mentions(sentence: str, texts: Collection[str]) -> bool:
    """Whether a note or a warning may quote one of some texts."""
    sentence = sentence.lower()
    return any(
        repr(text) in sentence or (len(text) >= LEAST_TELLING and text[:MOST_QUOTED] in sentence)
        for text in (text.strip().lower() for text in texts)
    )


def without(survey: Survey, rows: Ints, gone: Said, secrets: Collection[str]) -> Erased:
    """Blank some rows, drop the answers that are `gone`, and all that mentions the `secrets`."""
    cells, classes, weights = survey.cells.copy(), survey.classes.copy(), survey.weights.copy()
    cells[rows], classes[rows], weights[rows] = GAP, GAP, 1
    questions, renamed = [], {}
    for place, question in enumerate(survey.questions):
        own, column = gone.get(question.name, {}), cells[:, place]
        kept = np.array([key not in own for key in question.answers.keys], bool)
        numbers = np.r_[kept.cumsum() - 1, 0]
        cells[:, place] = np.where(column < 0, column, numbers[column.clip(0)])
        if question.name in survey.codebook.classes and not question.kind.is_quantity:
            at = survey.codebook.classes.index(question.name)
            classes[:, at] = np.where(classes[:, at] < 0, classes[:, at], cells[:, place])
        counts = np.bincount(cells[cells[:, place] >= 0, place], minlength=kept.sum())
        answers = replace(question.answers.keeping(kept), counts=counts)
        shortened = replace(question, answers=answers, level_of=question.level_of[kept])
        changed = _rescaled(shortened, own)
        levels = zip(question.scale.levels, changed.scale.levels, strict=True)
        renamed[question.name] = {a.name: b.name for a, b in levels if a.name != b.name}
        questions.append(changed)
    is_theirs = pl.Series(np.isin(np.arange(len(survey)), rows))
    changes: dict[str, Any] = {}
    in_their_row = is_theirs.to_numpy()[:, None]
    if survey.aliases is not None:
        changes["aliases"] = survey.aliases * ~in_their_row
    if survey.presets is not None:
        changes["presets"] = np.where(in_their_row, np.int8(PENDING), survey.presets)
    if survey.panel_rows is not None:
        nobody = pl.format("{} {}", pl.lit(REMOVED), pl.int_range(pl.len()))
        person = pl.when(is_theirs).then(nobody).otherwise("person")
        changes["panel_rows"] = survey.panel_rows.with_columns(person=person)
    blank = replace(
        survey,
        cells=cells,
        classes=classes,
        weights=weights,
        questions=tuple(questions),
        ids=survey.ids.set(is_theirs, ""),
        codes=survey.codes.filter(~pl.col("respondent").is_in(rows.tolist())),
        trials=np.union1d(survey.trials, rows),  # They neither give nor receive.
        codebook=_unlisted(survey.codebook, gone, survey.declared),
        **changes,
    )
    return Erased(_without_mentions(blank, secrets), renamed)


def _without_mentions(survey: Survey, secrets: Collection[str]) -> Survey:
    """Drop or blank every sentence about a survey that may quote one of the `secrets`."""

    def redacted(own: Decision) -> Decision:
        return replace(own, evidence=REMOVED) if mentions(own.evidence, secrets) else own

    changes = replace(
        survey.changes,
        drift=tuple(own for own in survey.changes.drift if not mentions(own.message, secrets)),
        broken=tuple(own for own in survey.changes.broken if not mentions(own.message, secrets)),
        routing=None,
        decisions=(),
    )
    return replace(
        survey,
        notes=tuple(line for line in survey.notes if not mentions(line, secrets)),
        warnings=tuple(line for line in survey.warnings if not mentions(line, secrets)),
        findings=tuple(own for own in survey.findings if not mentions(own.message, secrets)),
        decisions=tuple(map(redacted, survey.decisions)),
        unheeded=tuple(map(redacted, survey.unheeded)),
        changes=changes,
    )


def _rescaled(question: Question, gone: Mapping[str, str]) -> Question:
    """Keep each level in its place, under a name that tells nothing of the answers that went."""
    if not gone:
        return question
    scale, answers, levels = question.scale, question.answers, []
    for place, level in enumerate(scale.levels):
        is_telling = any(text.strip() in level.name for text in gone.values())
        if is_telling and level.name not in answers.texts:
            members = np.flatnonzero(question.level_of == place)
            if len(members) > 1:
                name = question.kind.group_name(level.group, members, answers)
            elif len(members):
                name = answers.texts[members[0]].strip()
            else:
                name = f"{REMOVED} {place + 1}"
            level = replace(level, name=name)
        if level.group in gone:
            level = replace(level, group=f"\0{REMOVED} {place}")
        levels.append(level)
    # A band now starts at the next number that somebody gave, which parts them as before.
    numbers = answers.numbers[np.isfinite(answers.numbers)]
    theirs = {*map(spelling.number_of, gone)}
    beyond = np.nextafter(numbers.max(initial=0), np.inf)
    edges = (
        float(min(numbers[numbers >= e], default=beyond)) if e in theirs else e for e in scale.edges
    )
    scale = replace(
        scale,
        levels=tuple(levels),
        own=tuple(key for key in scale.own if key not in gone),
        ranks={group: rank for group, rank in scale.ranks.items() if group not in gone},
        options=tuple(f"{REMOVED} {n}" if o in gone else o for n, o in enumerate(scale.options)),
        edges=tuple(edges),
    )
    return replace(question, scale=scale)


def _unlisted(book: Codebook, gone: Said, declared: Codebook) -> Codebook:
    """Take the answers that are `gone` out of the levels and the rules that were guessed."""
    written = declared.model_dump_json().lower()
    unknown = {name: [k for k in keys if f'"{k}"' not in written] for name, keys in gone.items()}
    keys = {key for own in unknown.values() for key in own}

    def walk(node: Any, theirs: Collection[str]) -> Any:
        if isinstance(node, dict):
            return {key: walk(inner, unknown.get(key, theirs)) for key, inner in node.items()}
        if isinstance(node, list):
            return [
                f"{REMOVED} {place}"
                if isinstance(inner, str) and spelling.key_of(inner) in theirs
                else walk(inner, theirs)
                for place, inner in enumerate(node)
            ]
        return node

    def redacted(item: re.Match[str]) -> str:
        key = spelling.key_of(item[0].strip("'").replace("''", "'"))
        return f"'{REMOVED}'" if key in keys else item[0]

    def recode(sql: str) -> str:
        is_guessed = json.dumps(sql, ensure_ascii=False).lower() not in written
        return LISTED.sub(redacted, sql) if "CASE WHEN" in sql and is_guessed else sql

    data = walk(book.model_dump(mode="json", exclude_unset=True), ())
    if book.rules:
        data["rules"] = list(map(recode, book.rules))
    for spec in data.get("questions", {}).values():
        if spec.get("derived"):
            spec["derived"] = recode(spec["derived"])
    return Codebook.model_validate(data)
