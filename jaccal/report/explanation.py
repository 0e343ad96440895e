"""Gather, from the store alone, why one cell has its value. It imports little, to be quick."""

from dataclasses import dataclass, field
from typing import Any

from jaccal.errors import InputError, suggest
from jaccal.statuses import DONOR_REMOVED, KEPT
from jaccal.store import runs
from jaccal.store.connection import Connection
from jaccal.store.store import Store, records

NOT_APPLICABLE = -3  # As in `survey.responses`, which is slow to import.

Record = dict[str, Any]


@dataclass(frozen=True)
class Neighbour:
    """One of the donors nearest to the recipient, by the method's own ranking."""

    id: str
    answer: str
    overlap: int
    initial: float
    calibrated: float | None
    expected: float | None


@dataclass(frozen=True)
class LevelChance:
    """A level's probability, and what each part of the blend gave it."""

    level: str
    probability: float
    parts: dict[str, float]


@dataclass(frozen=True)
class Explanation:
    """What `jaccal explain --json` prints."""

    id: str
    question: str
    wording: str
    held: str | None  # What the cell held in the input.
    status: str  # A gap's status, or `answered`, or `skipped` if it never was a gap.
    value: str | None
    rules: list[str]
    context: dict[str, str | None]  # The respondent's answers to the questions that rules name.
    context_filled: dict[str, str]  # What those questions' gaps were filled with.
    run: int
    imputation: int
    method: str
    fill: str
    k: int | None
    blend: dict[str, float]
    seed: int
    version: str
    input: str
    input_hash: str
    probability: float | None = None
    donor: str | None = None
    levels: list[LevelChance] = field(default_factory=list)
    neighbours: list[Neighbour] = field(default_factory=list)
    expected: float | None = None  # For a number: its expectation, and a 90% interval.
    lower: float | None = None
    upper: float | None = None
    decided_by: str | None = None  # The rule that gave the value, if one did.
    donor_removed: bool = False  # By `jaccal forget`.
    kept: bool = False  # From an earlier run with another fit, which has the evidence.
    terms: list[str] = field(default_factory=list)  # Of the question's model.
    assumed: list[str] = field(default_factory=list)  # The run's shifts.
    amended: str | None = None  # `corrected` or `repaired`, if the answer that it held was.


def explain(
    store: Store, id_: str, name: str, wanted: str | None = None, imputation: int = 1
) -> Explanation:
    """Explain one cell of a run, by default the latest that has the id."""
    run = runs.find_filled(store, wanted or runs.last_with(store, id_.strip()), published=False)
    summary, keys = run["summary"], run["keys"]
    if not 1 <= imputation <= summary["imputations"]:
        raise InputError(
            f"Run {run['run']} has {summary['imputations']} imputation(s), not {imputation}."
        )
    with store.reading() as connection:
        pieces = connection.execute(
            "SELECT survey, fills FROM run_keys JOIN survey_rows ON key = survey "
            "WHERE run = ? AND id = ?",
            [run["run"], id_.strip()],
        )
        survey, filled = pieces.fetchone() or (keys["encode"], "")
        query = "FROM survey_questions WHERE key = ? ORDER BY question"
        questions = records(connection, query, survey)
        question = _question(questions, name, summary)
        row = _respondent(connection, survey, id_, run["run"])
        respondent, place = row["respondent"], question["question"]
        cell = "WHERE key = ? AND respondent = ? AND question = ?"
        codes = records(connection, f"FROM survey_codes {cell}", survey, respondent, place)

        def outcome_of(other: Record) -> Record:
            sql = f"FROM gaps JOIN statuses USING (status) {cell} AND imputation = ?"
            gaps = records(connection, sql, filled, respondent, other["question"], imputation)
            return _outcome(connection, keys["donors"], other, gaps[0], summary) if gaps else {}

        def answer(other: int) -> str | None:
            return _answers(connection, survey, other, [respondent])[respondent][1]

        named = [q for q in questions if q["name"] in question["related"]]
        context = {other["name"]: answer(other["question"]) for other in named}
        fills = {q["name"]: outcome_of(q).get("value") for q in named if context[q["name"]] is None}
        given, outcome = answer(place), outcome_of(question)
    skipped = row["cells"][place] == NOT_APPLICABLE
    unlisted = "answered" if given is not None else "skipped" if skipped else "not_imputed"
    unlisted = (codes and codes[0].get("amended")) or unlisted
    described: Record = {"status": unlisted, "value": given}
    described |= {key: summary[key] for key in ("method", "fill", "k", "blend")}
    described |= {key: run[key] for key in ("run", "version", "input", "input_hash")}
    return Explanation(
        id=row["id"],
        question=question["name"],
        wording=question["wording"],
        amended=codes[0].get("amended") if codes else None,
        held=codes[0]["text"] or None if codes else None if outcome else given,
        rules=question["rules"],
        context=context,
        context_filled={other: value for other, value in fills.items() if value is not None},
        imputation=imputation,
        terms=summary.get("terms", {}).get(question["name"], []),
        assumed=summary.get("assumed", []),
        seed=run["settings"]["seed"],
        **(described | outcome),
    )


def _respondent(connection: Connection, survey: str, id_: str, run: int) -> Record:
    rows = records(connection, "FROM survey_rows WHERE key = ? AND id = ?", survey, id_.strip())
    if rows:
        return rows[0]
    (example,) = records(connection, "SELECT id FROM survey_rows WHERE key = ? LIMIT 1", survey)
    raise InputError(f"Run {run} has no respondent {id_!r}. Ids look like {example['id']!r}.")


def _question(questions: list[Record], name: str, summary: Record) -> Record:
    """Find a question by its name, or else by one of its columns."""
    by_name = [question for question in questions if name.strip() == question["name"]]
    if matches := by_name or [q for q in questions if name.strip() in q["columns"]]:
        return matches[0]
    if summary["guessed"].get(name, "").startswith("ignore"):
        raise InputError(f"{name!r} is not a question: it passed through untouched.")
    hint = suggest(name, (question["name"] for question in questions))
    hint = hint or f" It read {summary['input']}; pass --run for another."
    raise InputError(f"Run {summary['run']} has no question {name!r}.{hint}")


def _answers(
    connection: Connection, survey: str, question: int, respondents: list[int]
) -> dict[int, tuple[str, str | None]]:
    """Return some respondents' ids, and their answers to one question."""
    rows = connection.execute(
        """
        SELECT respondent, id, text
        FROM (
            SELECT respondent, id, cells[$question + 1] AS answer FROM survey_rows
            WHERE key = $survey AND respondent IN (SELECT unnest($respondents))
        )
        LEFT JOIN (FROM survey_answers WHERE key = $survey AND question = $question) USING (answer)
        """,
        {"survey": survey, "question": question, "respondents": respondents},
    )
    return {respondent: (id_, text) for respondent, id_, text in rows.fetchall()}


def _outcome(
    connection: Connection, donors: str, question: Record, gap: Record, summary: Record
) -> Record:
    """Return the fields of an explanation that say what became of a gap."""
    near = gap["neighbours"] or []
    people = _answers(connection, donors, question["question"], [gap["donor"], *near])
    donor, value = people.get(gap["donor"], (None, None))
    neighbours = [
        _neighbour(*people[row], gap, place, summary["similarity"])
        for place, row in enumerate(near)
        if row >= 0
    ]
    return {
        "status": gap["name"],
        "value": gap["value"] or value,
        "decided_by": None if gap["rule"] in (DONOR_REMOVED, KEPT) else gap["rule"],
        "donor_removed": gap["rule"] == DONOR_REMOVED,
        "kept": gap["rule"] == KEPT,
        "probability": gap["probability"] and round(gap["probability"], 4),
        "donor": donor,
        "levels": _levels(question["levels"], gap, summary["blend"]),
        "neighbours": neighbours,
        **{key: gap[key] for key in ("expected", "lower", "upper")},
    }


def _neighbour(id_: str, answer: str | None, gap: Record, place: int, measure: str) -> Neighbour:
    overlap, initial = gap["overlap"][place], gap["initial"][place] / 1000
    calibrated = gap["similarity"][place] / 1000 if measure == "calibrated" else None
    expected = gap["similarity"][place] / 1000 if measure == "expected" else None
    return Neighbour(id_, answer or "", overlap, initial, calibrated, expected)


def _levels(names: list[str], gap: Record, blend: dict[str, float]) -> list[LevelChance]:
    """Return a gap's levels, likeliest first. The parts' shares are stored in thousandths."""
    chances, parts, levels = gap["chances"] or [], gap["parts"] or [], []
    for place, (name, chance) in enumerate(zip(names, chances, strict=False)):
        shares = zip(blend, parts[place :: len(chances)], strict=False)
        by_part = {part: share / 1000 for part, share in shares if share is not None}
        levels.append(LevelChance(name, round(chance, 4), by_part))
    return sorted(levels, key=lambda level: -level.probability)
