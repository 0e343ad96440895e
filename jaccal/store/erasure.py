"""Forget respondents: take their ids and answers out of every run, model and page of a store.

Surveys and fills are rewritten without them. All else that was made from their answers is dropped:
the next wave that needs a model fits it again.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from jaccal.encoding import erasing
from jaccal.errors import BusyError, InputError
from jaccal.imputation import documents
from jaccal.imputation.published import Published
from jaccal.places import faults
from jaccal.runtime.arrays import Bools, Ints
from jaccal.statuses import DONOR_REMOVED
from jaccal.store import artefacts, barred, copies, prune, runs, survey_tables
from jaccal.store.connection import Connection
from jaccal.store.store import Store, records
from jaccal.survey import respondents
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

FITTED = ("similarity", "neighbourhoods", "tuning")
SURVEY_TABLES = ("survey_questions", "survey_answers", "survey_rows", "survey_codes")
QUERY = re.compile(r'(?<="query":) ?("(?:[^"\\]|\\.)*")')  # The setting, within JSON.

# Each stored set of fills, with the wave that it filled and the survey that gave the donors.
WAVES = """
    SELECT fills, survey, donors FROM run_keys WHERE fills NOTNULL UNION
    SELECT f.key, w.key, d.key FROM model_parts f, model_parts w, model_parts d
    WHERE f.run = w.run AND f.run = d.run
        AND (f.part, w.part, d.part) = ('last_fills', 'last_wave', 'donors')
"""


@dataclass(frozen=True)
class Forgotten:
    """What `jaccal forget --json` prints."""

    found: list[str]
    unknown: list[str]
    runs: list[int]
    still_held_by: dict[str, list[str]]  # Files and tables outside the store, by what they are.
    unchecked: list[int]  # Runs of an earlier release that knew no id, and whose input is gone.


def forget(store: Store, ids: Sequence[str]) -> Forgotten:
    """Change the store in one transaction, and then copy what stays to a new file.

    The copy is made even if nobody is found, which finishes an attempt that was cut short.
    """
    if not all(id_.strip() for id_ in ids):
        raise InputError("An id to forget is empty. Nothing was removed.")
    with faults.explaining("write", store.path), store.holding() as held:
        runs.mark_dead(store, held)
        if held.execute("FROM runs WHERE state = 'running'").fetchall():
            raise BusyError(f"A run is using {store.path}. Try again once it has ended.")
        erasure = _Erasure(store, held, [id_.strip() for id_ in ids])
        with store.writing() as connection:
            forgotten = erasure.apply(connection)
        prune.rewrite(store, held, runs.now())
    return forgotten


def readmit(store: Store, ids: Sequence[str]) -> list[str]:
    """Let later runs take some ids again. Return those that were not barred."""
    with store.writing() as connection:
        return [id_ for id_ in ids if not barred.remove(connection, id_.strip())]


class _Erasure:
    def __init__(self, store: Store, connection: Connection, ids: list[str]) -> None:
        self._store, self._ids = store, ids
        self._found = set[str]()  # The ids that the store holds.
        self._rows: dict[str, Ints] = {}  # Their rows, by survey.
        self._said = defaultdict[str, dict[str, str]](dict)  # Their answers, by question and key.
        self._secrets = set(ids)  # The texts that nothing may quote any more.
        self._waves = connection.execute(WAVES).fetchall()
        stored = "SELECT key FROM artefacts WHERE stage SIMILAR TO 'encode.*|donors|last_wave'"
        self._surveys = [key for (key,) in connection.execute(stored).fetchall()]
        self._layouts = defaultdict[str, set[tuple[str, ...]]](set)  # Of the tables with each id.
        self._unchecked: list[str] = []
        for key in self._surveys:
            survey = self._with_aliases(connection, key, self._load(key))
            by_id = {id_: rows for id_ in ids if len(rows := erasing.rows_of(survey, id_))}
            if by_id:
                self._found |= by_id.keys()
                for id_ in by_id:
                    self._layouts[id_].add(survey.columns)
                self._rows[key] = rows = np.unique(np.concatenate([*by_id.values()]))
                for name, said in erasing.answers_of(survey, rows).items():
                    self._said[name] |= said

    def apply(self, connection: Connection) -> Forgotten:
        """Rewrite each survey that holds them, or that took its levels from one that does."""
        touched = {*self._rows} | {wave for _, wave, donors in self._waves if donors in self._rows}
        touched &= {*self._surveys}
        users = self._users(connection, touched)
        held_by = self._files(connection, users)
        unchecked = [run["run"] for run in self._users(connection, self._unchecked)]
        gifts = self._unlink(connection)
        gone = {key: self._gone(key, gifts) for key in touched}
        for by_question in gone.values():
            self._secrets.update(text for said in by_question.values() for text in said.values())
        renamed = defaultdict[str, dict[str, str]](dict)
        for key in touched:
            rows = self._rows.get(key, np.arange(0))
            erased = erasing.without(self._load(key), rows, gone[key], self._secrets)
            self._replace(connection, key, erased.survey)
            for name, levels in erased.renamed.items():
                renamed[name] |= levels
        self._drop_models(connection, users)
        self._drop_from_earlier_waves(connection)
        for id_ in self._ids:
            barred.add(connection, id_, self._layouts[id_])
        for key in touched | {f for f, *surveys in self._waves if touched & {*surveys}}:
            _rekey(connection, key)
        self._scrub_texts(connection, users, renamed)
        unknown = [id_ for id_ in self._ids if id_ not in self._found]
        numbers = [run["run"] for run in users]
        return Forgotten(sorted(self._found), unknown, numbers, held_by, unchecked)

    def _scrub_texts(
        self, connection: Connection, users: list[dict[str, Any]], renamed: erasing.Said
    ) -> None:
        """Take what may quote them out of the summaries, queries, rules and errors."""
        for run in users:
            if run["summary"]:
                summary = _scrubbed(json.loads(run["summary"]), renamed, self._secrets)
                connection.execute(
                    "UPDATE runs SET summary = ? WHERE run = ?", [json.dumps(summary), run["run"]]
                )
        self._unname(connection)
        # The formula of a discovered recode lists answers.
        for (rule,) in connection.execute("SELECT DISTINCT rule FROM gaps").fetchall():
            if rule and "CASE WHEN" in rule and erasing.mentions(rule, self._secrets):
                connection.execute(
                    "UPDATE gaps SET rule = ? WHERE rule = ?", [erasing.REMOVED, rule]
                )
        # An input that was refused was never encoded, so what its error quotes cannot be told.
        connection.execute("UPDATE runs SET error = ? WHERE error NOTNULL", [erasing.REMOVED])

    def _with_aliases(self, connection: Connection, key: str, survey: Survey) -> Survey:
        """Look in the stored input of a survey that an earlier release made without ids."""
        if survey.codebook.id or survey.aliases is not None:
            return survey
        stored = connection.execute(
            "SELECT i.key FROM stages e JOIN stages i USING (run) "
            "JOIN artefacts a ON a.key = i.key "
            "WHERE e.key = ? AND e.stage = 'encode' AND i.stage = 'ingest'",
            [key],
        )
        if not (inputs := stored.fetchall()):
            self._unchecked.append(key)
            return survey
        table = artefacts.load(self._store, inputs[0][0], Table)
        survey = replace(survey, aliases=respondents.aliases(table)[survey.file_rows])
        with self._store.writing() as writing:  # The input is about to be dropped.
            self._replace(writing, key, survey)
        return survey

    def _drop_from_earlier_waves(self, connection: Connection) -> None:
        """Rewrite the values that came with a model's file."""

        def is_theirs(ids: pl.Series) -> Bools:
            return ids.is_in(self._ids).to_numpy()

        stored = connection.execute(
            "SELECT DISTINCT e.key, d.key FROM model_parts e JOIN model_parts d USING (run) "
            "WHERE (e.part, d.part) = ('earlier', 'donors')"
        )
        for key, donors in dict(stored.fetchall()).items():
            is_panel, waves = bool(self._load(donors).codebook.panel), []
            for own in artefacts.load(self._store, key, tuple[Published, ...]):
                ids = own.rows["id"]
                self._found.update(ids.filter(is_theirs(ids)))
                waves.append(own.keeping(~erasing.is_named(ids, is_theirs, is_panel)))
            for table in ("artefacts", "artefact_parts"):
                connection.execute(f"DELETE FROM {table} WHERE key = ?", [key])
            artefacts.put(connection, key, "earlier", documents.pack(waves), {})
            _rekey(connection, key)

    def _unname(self, connection: Connection) -> None:
        """Drop the text of each query that names them, as one that leaves them out would."""
        named = re.compile("|".join(rf"(?<!\w){re.escape(id_)}(?!\w)" for id_ in self._ids))

        def unnamed(query: re.Match[str]) -> str:
            return json.dumps(erasing.REMOVED) if named.search(json.loads(query[1])) else query[0]

        for table, key, column in ("runs", "run", "settings"), ("artefacts", "key", "body"):
            rows = connection.execute(
                f"SELECT {key}, {column} FROM {table} WHERE contains({column}, '\"query\":')"
            )
            for own, text in rows.fetchall():
                if (changed := QUERY.sub(unnamed, text)) != text:
                    sql = f"UPDATE {table} SET {column} = ? WHERE {key} = ?"
                    connection.execute(sql, [changed, own])

    def _load(self, key: str) -> Survey:
        survey: Survey = artefacts.load(self._store, key, Survey)
        return survey

    def _users(self, connection: Connection, keys: Collection[str]) -> list[dict[str, Any]]:
        return records(
            connection,
            "FROM runs WHERE run IN (SELECT run FROM (SELECT run, key FROM stages UNION ALL "
            "SELECT run, key FROM model_parts) WHERE list_contains(?::VARCHAR[], key)) "
            "ORDER BY run",
            [*keys],
        )

    def _files(self, connection: Connection, users: list[dict[str, Any]]) -> dict[str, list[str]]:
        """List what the runs read and wrote. A model holds its donors, and a table its own rows."""
        by_kind = defaultdict[str, dict[str, None]](dict)
        for run in users:
            surveys = connection.execute("SELECT survey FROM run_keys WHERE run = ?", [run["run"]])
            is_theirs = any(key in self._rows for (key,) in surveys.fetchall())
            written = json.loads(run["summary"] or "{}").get("outputs", {})
            models = written.get("model"), json.loads(run["settings"]).get("model")
            by_kind["models"] |= dict.fromkeys(filter(None, models))
            by_kind["reports"] |= dict.fromkeys(filter(None, [written.get("report")]))
            if is_theirs:
                by_kind["inputs"][run["input"]] = None
                if "output" in written:
                    by_kind["outputs"][run["output"]] = None
                if "flags" in written:
                    by_kind["outputs"][written["flags"]] = None
        for kind, path in copies.holding(connection, [run["run"] for run in users], self._ids):
            by_kind[kind][path] = None
        return {kind: list(paths) for kind, paths in by_kind.items() if paths}

    def _unlink(self, connection: Connection) -> dict[str, set[str]]:
        """Drop their own fills, and unlink those that they donated. Return the answers donated."""
        gifts = defaultdict[str, set[str]](set)
        for fills, wave, donors in self._waves:
            if wave in self._rows:
                connection.execute(
                    "DELETE FROM gaps WHERE key = ? AND list_contains(?, respondent)",
                    [fills, self._rows[wave].tolist()],
                )
            if donors not in self._rows:
                continue
            survey, rows = self._load(donors), self._rows[donors].tolist()
            given = connection.execute(
                "SELECT DISTINCT donor, question FROM gaps "
                "WHERE key = ? AND list_contains(?, donor)",
                [fills, rows],
            )
            for donor, place in given.fetchall():
                question, answer = survey.questions[place], survey.cells[donor, place]
                gifts[question.name].add(question.answers.keys[answer])
                connection.execute(
                    "UPDATE gaps SET donor = -1, value = coalesce(value, ?), "
                    "rule = coalesce(rule, ?) WHERE key = ? AND donor = ? AND question = ?",
                    [question.answers.texts[answer], DONOR_REMOVED, fills, donor, place],
                )
            connection.execute(
                "UPDATE gaps SET neighbours = [if(list_contains($2, n), -1, n) "
                "FOR n IN neighbours] WHERE key = $1 AND list_has_any(neighbours, $2)",
                [fills, rows],
            )
        return gifts

    def _gone(self, key: str, gifts: dict[str, set[str]]) -> erasing.Said:
        """Return their answers that no other row of a survey gave, nor a donor, nor any fill."""
        others = defaultdict[str, set[str]](set, {name: {*keys} for name, keys in gifts.items()})
        for own in {key} | {donors for _, wave, donors in self._waves if wave == key}:
            survey = self._load(own)
            rest = np.setdiff1d(np.arange(len(survey)), self._rows.get(own, []))
            for name, said in erasing.answers_of(survey, rest).items():
                others[name] |= said.keys()
        return {name: erasing.theirs_alone(said, others[name]) for name, said in self._said.items()}

    def _replace(self, connection: Connection, key: str, survey: Survey) -> None:
        stored = connection.execute("SELECT stage FROM artefacts WHERE key = ?", [key])
        ((stage,),) = stored.fetchall()
        for table in ("artefacts", "artefact_parts", *SURVEY_TABLES):
            connection.execute(f"DELETE FROM {table} WHERE key = ?", [key])
        tables = {} if stage == "last_wave" else survey_tables.rows_of(survey)
        artefacts.put(connection, key, stage, documents.pack(survey), tables)

    def _drop_models(self, connection: Connection, users: list[dict[str, Any]]) -> None:
        """Drop the screens and fits of their answers. Format 1 names fits only among the stages."""
        for run in users:
            of_run = {"run": run["run"], "theirs": [*self._rows]}
            screens = "SELECT key FROM stages WHERE run = ? AND stage LIKE 'screen%'"
            for table in ("artefacts", "artefact_parts"):
                connection.execute(f"DELETE FROM {table} WHERE key IN ({screens})", [run["run"]])
            is_theirs = connection.execute(
                "FROM run_keys WHERE run = $run AND list_contains($theirs::VARCHAR[], donors)",
                of_run,
            )
            if is_theirs.fetchall():
                fitted = (
                    "SELECT key FROM model_parts WHERE run = $1 AND part IN $2 UNION "
                    "SELECT key FROM stages "
                    "WHERE run = $1 AND stage IN ('calibrate', 'similarity', 'plan', 'tune')"
                )
                for table in ("artefacts", "artefact_parts"):
                    connection.execute(
                        f"DELETE FROM {table} WHERE key IN ({fitted})", [run["run"], [*FITTED]]
                    )
        connection.execute("DELETE FROM model_parts WHERE key NOT IN (SELECT key FROM artefacts)")


def _rekey(connection: Connection, key: str) -> None:
    """Move an artefact to a key that no input leads to, so that no rerun reuses it."""
    tables = "artefacts", "artefact_parts", "stages", "model_parts", "gaps", "finished_blocks"
    for table in (*tables, *SURVEY_TABLES):
        connection.execute(
            f"UPDATE {table} SET key = ? WHERE key = ?", [artefacts.key_of("forgotten", key), key]
        )


def _scrubbed(
    summary: dict[str, Any], renamed: erasing.Said, secrets: Collection[str]
) -> dict[str, Any]:
    for name in ("notes", "warnings"):
        summary[name] = [
            line for line in summary.get(name, ()) if not erasing.mentions(line, secrets)
        ]
    summary["drift"] = [
        d for d in summary.get("drift", ()) if not erasing.mentions(d["message"], secrets)
    ]
    summary["withdrawn"] = {
        name: [text for text in texts if text not in secrets]
        for name, texts in summary.get("withdrawn", {}).items()
    }
    stale = {f"{name} = {level}" for name, levels in renamed.items() for level in levels}
    summary["pairs"] = [
        p for p in summary.get("pairs", ()) if not stale & {p["first"], p["second"]}
    ]
    for question in summary.get("questions", ()):
        new_names = renamed.get(question["name"], {})
        question["levels"] = [new_names.get(level, level) for level in question["levels"]]
    labels = summary.get("confusion") or ()
    if any(label in levels for levels in renamed.values() for label in labels):
        summary["confusion"] = None
    return summary
