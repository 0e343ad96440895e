"""Bring a delivery's rows into a table, with its flags and its manifest in side tables.

A delivery takes the place of some rows: all of them, those of its ids, or those that the same
input brought before. Where there is a key, a row that stays is updated in place, so that foreign
keys to it stand.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import polars as pl

from jaccal.errors import CheckError, InputError, about_the_input, some
from jaccal.formats.rows import Rows
from jaccal.formats.table_names import Relation, TableName
from jaccal.names import INPUT, ROW, WriteName
from jaccal.places.duckdb_files import literal, quoted
from jaccal.publishing import columns, guards
from jaccal.publishing.session import Session, Staged
from jaccal.survey.respondents import joined_ids
from jaccal.survey.table import Table

COPY = "imputation"
MARK = "Written by jaccal."  # The comment on a side table that it made.
# In a corrected file, most rows that come again have kept this share of their cells.
LEAST_KEPT, MOST_COMPARED = 0.75, 200


@dataclass(frozen=True)
class Delivery:
    """Which of a table's rows a run's rows stand for."""

    mode: WriteName = "replace"
    input: str = ""
    ids: tuple[str, ...] = ()  # The columns that tell respondents apart,
    copy: tuple[str, ...] = ()  # and their imputations.
    questions: tuple[str, ...] = ()  # Those whose flags it replaces, beside its columns'.
    is_file: bool = True  # If so, a row that it no longer has was taken out on purpose.
    most_lost: float = 1.0  # The share of its earlier rows that may go.


class Load:
    """One delivery, within one transaction. Use it once."""

    def __init__(
        self, session: Session, names: Mapping[str, TableName], delivery: Delivery
    ) -> None:
        self._session, self._names, self._delivery = session, names, delivery
        self._input, self._earlier = delivery.input, [delivery.input]
        self._written: list[Relation] = []
        self._id_cells: tuple[str, str] | None = None  # The id's SQL, as staged and as held.
        self.notes: list[str] = []
        self.digests: dict[str, str] = {}

    def write(
        self, output: Rows, flags: Rows | None, manifest: Callable[[dict[str, str]], str] | None
    ) -> None:
        """Write the tables. A side table that is not wanted still loses its outdated rows."""
        session, mode = self._session, self._delivery.mode
        staged = session.stage("jaccal_output", output, self.notes)
        table = self._claim("output", staged, is_labelled=mode == "append")
        sides = {kind: session.find(name) for kind, name in self._names.items() if kind != "output"}
        existing = {kind: relation for kind, relation in sides.items() if relation}
        guards.refuse_side_effects(session, {"output": table, **existing}, mode)
        cells = columns.fitted(session, table, "jaccal_output", staged)
        if others := [n for n in session.columns(table) if n != INPUT and quoted(n) not in cells]:
            unfed = some(map(repr, others))
            self.notes.append(f"The table {table.sql} also has {unfed}, which got no values.")
        gathering = self._gathering(table, output, cells)
        if gathering and len(self._delivery.ids) == 1:
            own = staged[output.top.positions[self._delivery.ids[0]]]
            self._id_cells = own.cell, cells[gathering.ids[0]]
        is_empty = not session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1")
        for kind, relation in existing.items():
            if is_empty or mode == "replace":
                session.run(f"DELETE FROM {relation.own_rows}")
            else:
                self._clear(kind, relation, output)
        if gathering:
            gathering.write(self._input if mode == "append" else None)
        else:  # Rows are deleted and not truncated, so a reader who began before sees the old ones.
            session.run(f"DELETE FROM {table.own_rows}")
            _insert(session, table, cells, "jaccal_output")
        self.digests["output"] = session.digest(table)
        if flags:
            staged = session.stage("jaccal_flags", flags, self.notes)
            self._respell("jaccal_flags", staged[flags.top.positions["id"]])
            self._add("flags", staged, mode == "append")
        if manifest:
            row = Rows(Table.of(pl.DataFrame({"manifest": [manifest(self.digests)]})))
            (text,) = session.stage("jaccal_manifest", row, self.notes)
            self._add("manifest", [replace(text, kind=session.json_type)], mode != "replace")
        guards.refuse_changes_elsewhere(session, [*self._written, *existing.values()])

    def _claim(self, kind: str, staged: Sequence[Staged], *, is_labelled: bool) -> Relation:
        wanted = {column.name: column.kind for column in staged}
        afresh = self._delivery.mode == "replace"
        table = self._session.claim(self._names[kind], wanted, afresh=afresh)
        if is_labelled:
            self._add_input_column(table)
        self._written.append(table)
        return table

    def _add_input_column(self, table: Relation) -> None:
        if INPUT not in self._session.columns(table):
            self._session.run(f"ALTER TABLE {table.sql} ADD COLUMN {INPUT} text")

    def _gathering(
        self, table: Relation, output: Rows, cells: dict[str, str]
    ) -> "_Gathering | None":
        delivery, names = self._delivery, list(cells)
        if delivery.mode == "replace":
            return None
        ids, copy = (
            [names[output.top.positions[name]] for name in own]
            for own in (delivery.ids or (ROW,), delivery.copy)
        )
        self._refuse_mixed_copies(table, cells, copy)
        gathering = _Gathering(self._session, table, cells, ids, copy)
        if delivery.mode == "append":
            self._input, self._earlier = _earlier_inputs(gathering, delivery)
            gathering = replace(gathering, scope=self._scope("t"), drops_absent=delivery.is_file)
        return gathering

    def _refuse_mixed_copies(self, table: Relation, cells: dict[str, str], copy: list[str]) -> None:
        """Refuse to update a respondent's one row with several imputations, or the reverse."""
        is_numbered = COPY in self._session.columns(table) and quoted(COPY) not in cells
        unlike = f"{copy[0]} IS NULL" if copy else f"{COPY} IS NOT NULL" if is_numbered else "false"
        if self._session.rows(f"SELECT 1 FROM {table.sql} WHERE {unlike} LIMIT 1"):
            raise InputError(
                f"{table.sql} would mix single fills with multiple imputations. Name another table "
                "with --output-table."
            )

    def _respell(self, staged: str, ids: Staged) -> None:
        """Spell some ids as the table does. In a column of integers, 001 is 1."""
        if self._id_cells and self._id_cells[0] != self._id_cells[1]:
            given, held = (f"trim(({cell})::text)" for cell in self._id_cells)
            self._session.run(
                f"UPDATE {staged} SET {ids.cell} = jaccal_held FROM (SELECT DISTINCT {given} AS "
                f"jaccal_given, {held} AS jaccal_held FROM jaccal_output) AS s "
                f"WHERE {ids.cell} = jaccal_given AND jaccal_given != jaccal_held"
            )

    def _scope(self, alias: str) -> str:
        inputs = ", ".join(map(literal, {self._input, *self._earlier}))
        return f"coalesce({alias}.{INPUT}, '') IN ({inputs})"

    def _clear(self, kind: str, side: Relation, output: Rows) -> None:
        """Delete what a side table says of the rows that are about to change."""
        session, delivery, conditions = self._session, self._delivery, ["true"]
        if delivery.mode == "append" or kind == "manifest":
            self._add_input_column(side)
            conditions.append(self._scope("f"))
        if kind == "flags" and delivery.ids:
            (ids,) = session.stage("jaccal_ids", output.mapped(partial(_ids, delivery.ids)), [])
            self._respell("jaccal_ids", ids)
            # A column that the delivery lacks keeps its values, and so its flags.
            fed = ", ".join(map(literal, {*delivery.questions, *output.top.positions}))
            drops_absent = delivery.mode == "append" and delivery.is_file
            conditions.append(
                f"CASE WHEN f.id::text IN (SELECT {ids.cell} FROM jaccal_ids) "
                f"THEN f.question::text IN ({fed}) ELSE {drops_absent} END"
            )
        session.run(f"DELETE FROM {side.own_rows} AS f WHERE {' AND '.join(conditions)}")

    def _add(self, kind: str, staged: Sequence[Staged], is_labelled: bool) -> None:
        before = self._session.find(self._names[kind])
        side = self._claim(kind, staged, is_labelled=is_labelled)
        if not before or before.oid != side.oid:
            self._session.run(f"COMMENT ON TABLE {side.sql} IS {literal(MARK)}")
        cells = columns.fitted(self._session, side, f"jaccal_{kind}", staged)
        if is_labelled:
            cells[INPUT] = literal(self._input)
        _insert(self._session, side, cells, f"jaccal_{kind}")
        self.digests[kind] = self._session.digest(side)


@dataclass(frozen=True)
class _Gathering:
    """SQL on a table `t` and the staged rows `s`, which have its names and types."""

    session: Session
    table: Relation
    cells: dict[str, str]
    ids: list[str]
    copy: list[str]
    scope: str = "true"  # The rows of `t` that the staged ones may stand for.
    drops_absent: bool = False

    @property
    def staged(self) -> str:
        """The staged rows, without any that has no id, such as a row of totals."""
        named = ", ".join(f"{cell} AS {name}" for name, cell in self.cells.items())
        has_id = " OR ".join(f"{self.cells[name]} IS NOT NULL" for name in self.ids)
        return f"(SELECT {named} FROM jaccal_output WHERE {has_id}) AS s"

    def same(self, *names: str) -> str:
        """Compare keys as ids are read: as text, without the space around it."""
        spelt = "coalesce(trim({}.{}::text), '')".format
        return " AND ".join(f"{spelt('t', name)} = {spelt('s', name)}" for name in names)

    @property
    def is_unchanged(self) -> str:
        """Compare whole rows, as text, since not every type has an equality."""
        t, s = (", ".join(f"{alias}.{name}::text" for name in self.cells) for alias in "ts")
        return f"(ROW({t}) IS NOT DISTINCT FROM ROW({s}))"

    @property
    def is_alike(self) -> str:
        """Whether two rows of one key look like one respondent's."""
        names = [name for name in self.cells if name not in (*self.ids, *self.copy)][:MOST_COMPARED]
        changed = (f"(t.{name}::text IS DISTINCT FROM s.{name}::text)::integer" for name in names)
        return f"{' + '.join(['0', *changed])} <= {max((1 - LEAST_KEPT) * len(names), 1)}"

    def write(self, input_: str | None) -> None:
        """Delete, update and insert. A row that is as it was is not touched."""
        run, table, key = self.session.run, self.table.own_rows, [*self.ids, *self.copy]
        matched = f"{self.scope} AND {self.same(*key)}"
        among = f"SELECT 1 FROM {self.staged} WHERE"
        if self.drops_absent or self.copy:
            returned = "true" if self.drops_absent else f"EXISTS ({among} {self.same(*self.ids)})"
            gone = f"{self.scope} AND {returned} AND NOT EXISTS ({among} {self.same(*key)})"
            run(f"DELETE FROM {table} AS t WHERE {gone}")
        values = {name: f"s.{name}" for name in self.cells}
        differs = f"NOT {self.is_unchanged}"
        if input_ is not None:
            values[INPUT] = literal(input_)
            differs += f" OR t.{INPUT} IS DISTINCT FROM {values[INPUT]}"
        if changes := ", ".join(f"{n} = {value}" for n, value in values.items() if n not in key):
            run(
                f"UPDATE {table} AS t SET {changes} FROM {self.staged} "
                f"WHERE {matched} AND ({differs})"
            )
        is_new = f"NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {matched})"
        _insert(self.session, self.table, values, f"{self.staged} WHERE {is_new}")


@about_the_input()
def _earlier_inputs(rows: _Gathering, delivery: Delivery) -> tuple[str, list[str]]:
    """Name an appended input, and the earlier ones that it repeats or corrects.

    That is one of its name that shares an id with it, or any whose rows it mostly has unchanged.
    """
    key = [*rows.ids, *rows.copy]
    counts = rows.session.rows(
        f"SELECT coalesce(t.{INPUT}, ''), count(*) AS total, count(s.{key[0]}) AS returned, "
        f"count(*) FILTER (WHERE {rows.is_unchanged}) AS unchanged, "
        f"count(s.{key[0]}) FILTER (WHERE {rows.is_alike}) FROM {rows.table.own_rows} AS t "
        f"LEFT JOIN {rows.staged} ON {rows.same(*key)} GROUP BY 1 ORDER BY 1"
    )
    names = (f"{delivery.input} ({number})" for number in count(2))
    own = [delivery.input, *(next(names) for _ in counts)]
    earlier = []
    for name, total, returned, unchanged, alike in counts:
        if (name in own and returned) or unchanged > (total / 2 if delivery.ids else total - 1):
            earlier.append(name)
            kept = returned if alike >= returned / 2 else alike  # Ids may have started again.
            if delivery.is_file and 1 - kept / total > delivery.most_lost:
                raise CheckError(
                    f"{delivery.input} would take the place of {total:,} rows that were appended "
                    f"before, and has only {kept:,} of them, so nothing was published "
                    "(max_row_loss). If it holds other people, give it a name of its own. If it is "
                    "right, pass --accept-changes.",
                    gist="It did not pass max_row_loss.",
                )
    taken = {name for name, *_ in counts} - {*earlier}
    return next(name for name in own if name not in taken), earlier


def _ids(names: tuple[str, ...], table: Table) -> Table:
    return Table.of(joined_ids(table, names).to_frame())


def _insert(session: Session, table: Relation, cells: Mapping[str, str], source: str) -> None:
    session.run(
        f"INSERT INTO {table.sql} ({', '.join(cells)}) {session.overriding} "
        f"SELECT {', '.join(cells.values())} FROM {source}"
    )
