"""Lay a questionnaire on a table: find each question's columns, and spell its codes as they do."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from jaccal.codebook.codebook import Codebook, Instrument, Item, QuestionSpec
from jaccal.codebook.conditions import ALWAYS, ENDS, Condition, Match, any_of
from jaccal.codebook.parsing import quoted
from jaccal.codebook.strict import overlaid
from jaccal.errors import InputError, brief, some
from jaccal.survey import spelling
from jaccal.survey.table import Table

MOST_LISTED, LONGEST_RULE = 40, 240
BOX_NAMES = ("{}/{}", "{}.{}", "{}___{}", "{}_{}", "{} (choice={})")


@dataclass(frozen=True)
class Binding:
    """Where a table holds one item."""

    item: Item
    name: str
    is_joined: bool  # Whether a column has that name.
    boxes: dict[str, str]  # By code: the column of each option of a multi-select.
    spelt: dict[str, str]  # By code: how the table spells it.
    fits: bool = True  # Whether most of its answers are among its choices.


@dataclass(frozen=True)
class Bound:
    """A codebook with the questionnaire beneath it, and what became of each item's routing."""

    codebook: Codebook
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()  # "translated", "absent" or "untranslated".


def bind(table: Table, user: Codebook) -> Bound:
    """Turn the questionnaire, if there is one, into entries of the codebook. The user's own win."""
    if not (instrument := user.instrument):
        return Bound(user)
    headers, found = _Headers(table), dict[str, Binding]()
    for item in instrument.items:
        if located := headers.locate(item):
            found[item.name] = located
    _refuse_another_survey(table, instrument, found)
    for name in {q for item in instrument.items for c in item.spec.conditions for q in c}:
        embedded = Item(name=name, spec=QuestionSpec(kind="nominal", impute=False))
        if all(name != item.name for item in instrument.items) and name in table.positions:
            found[name] = Binding(embedded, name, True, {}, {})
    strangers = [repr(found.pop(key).name) for key, f in list(found.items()) if not f.fits]
    own = {c for name, spec in user.questions.items() for c in spec.members(name)[1:]}
    own |= {name for name, spec in user.questions.items() if spec.kind == "ignore"}
    passing = {*(user.id or ()), *user.design.values()}
    found = {k: f for k, f in found.items() if not (own | passing) & {f.name, *f.boxes.values()}}
    gates = {key: f for key, f in found.items() if f.item.spec.kind != "ignore"}

    specs, lacking, outcomes = dict[str, QuestionSpec](), list[str](), dict[str, str]()
    rules, relied_on = [], {*user.named_by_rules(), *user.questions}
    for item in instrument.items:
        relied_on.update(*item.spec.conditions, *item.forbidden, item.inputs, item.rule.split('"'))
    for located in found.values():
        item, name = located.item, located.name
        named = {q for condition in item.spec.conditions for q in condition}
        usable = {
            q: gates[q] for q in named & gates.keys() if not _leads(specs, gates[q].name, name)
        }
        specs[name] = _spec(located, usable, any(other in found for other in item.inputs))
        lost = named - usable.keys()
        faults = dict(item.untranslated) | ({"routing": item.routing} if lost else {})
        if (formula := _in_columns(item.calculation, gates)) and item.name in gates:
            specs[name] = overlaid(specs[name], QuestionSpec(derived=formula, impute=True))
        elif item.spec.ignores_blanks and item.name not in relied_on:
            # It would mislead the fills of whatever it was computed without.
            specs[name] = QuestionSpec(kind="ignore")
        if (ticks := gates.get(item.among)) and ticks.spelt.items() >= located.spelt.items():
            specs[name] = overlaid(specs[name], QuestionSpec(among=ticks.name))
        elif item.among:
            faults["choices"] = "carried forward"
        if rule := _in_columns(item.rule, gates):
            rules.append(rule)
            faults.pop("constraint", None)
        lacking += [
            f"  {name}, {what}: {brief(text, LONGEST_RULE)}" for what, text in faults.items()
        ]
        failed = "routing" in dict(item.untranslated) or lost & found.keys()
        outcomes[item.name] = "untranslated" if failed else "absent" if lost else "translated"
    forbidden = [
        _respelt(condition, gates)
        for located in gates.values()
        for condition in located.item.forbidden
        if condition.keys() <= gates.keys()
    ]
    for name, said in user.questions.items():
        same = said.kind in (None, specs.get(name, said).kind) or name not in specs
        kept = specs.get(name, said) if same else QuestionSpec(asked_if=specs[name].asked_if)
        specs[name] = overlaid(kept, said)
    update: dict[str, Any] = {
        "questions": specs,
        "forbidden": (*user.forbidden, *forbidden),
        "instrument": None,
    }
    update |= {"rules": (*(user.rules or ()), *rules)} if rules else {}
    routed = tuple(outcomes.get(item.name, "absent") for item in instrument.items if item.routing)
    note = f"The {instrument.tool} describes {len(found):,} of the table's questions."
    note += (
        f" Of its {len(routed):,} routing rules, {routed.count('translated'):,} are translated and "
        f"{routed.count('absent'):,} concern columns that the table lacks."
    ) * bool(routed)
    unfit = (
        f"Most answers to {some(strangers)} are not the questionnaire's, so it is not used there."
    )
    warnings = (*_listing(lacking), *[unfit] * bool(strangers))
    return Bound(user.model_copy(update=update), (note,), warnings, routed)


class _Headers:
    """A table's columns, under every name that a questionnaire may know them by."""

    def __init__(self, table: Table) -> None:
        self._table, self._taken = table, set[str]()

    def locate(self, item: Item) -> Binding | None:
        """Find an item's columns, which no later item can then have."""
        names = (item.name, *item.aliases, *item.labels)
        joined = next(filter(None, map(self._column, names)), None)
        spellings = [dict(zip(item.choices, item.choices, strict=True))]
        for place in range(min(map(len, item.choices.values()), default=0)):
            spellings.append({code: labels[place] for code, labels in item.choices.items()})
        boxes: dict[str, str] = {}
        if item.spec.kind == "multi":
            tried = (
                {
                    code: c
                    for code, text in spelt.items()
                    if (c := self._column(form.format(name, text)))
                }
                for name in names
                for spelt in spellings
                for form in BOX_NAMES
            )
            boxes = max((t for t in tried if len({*t.values()}) == len(t)), key=len, default={})
        if not (joined or boxes):
            return None
        if boxes and not joined:  # REDCap gives each of its codes for no answer a box.
            stem = f"{item.name}___"
            more = (
                c for c in self._table.positions if c.startswith(stem) and c not in boxes.values()
            )
            for column in list(more):
                code = column.removeprefix(stem)
                boxes[code] = column
                spellings = [spelt | {code: code} for spelt in spellings]
        self._taken |= {*boxes.values(), *filter(None, [joined])}
        name = joined or next(
            n
            for n in (*item.aliases, item.name, f"{item.name} (choices)")
            if n not in self._table.positions
        )
        located = Binding(item, name, bool(joined), boxes, spellings[0])
        return self._spelling(located, spellings) if joined and item.choices else located

    def _spelling(self, located: Binding, spellings: list[dict[str, str]]) -> Binding:
        """Choose among the codes and each language's labels by which the cells use most."""
        cells = spelling.keys(self._table.text(located.name).drop_nulls())
        distinct = [s for s in spellings if len({*spelling.keys_of(s.values())} - {""}) == len(s)]

        def used(spelt: dict[str, str]) -> int:
            return int(cells.is_in(spelling.keys_of(spelt.values())).sum())

        best = max(distinct or spellings, key=used)
        fits = located.item.spec.kind == "multi" or 2 * used(best) >= len(cells)
        return replace(located, spelt=best, fits=fits)

    def _column(self, name: str) -> str | None:
        return next((c for c in self._index.get(_folded(name), ()) if c not in self._taken), None)

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Whole names come before those without their groups, as in `household/size`."""
        table, index = self._table, dict[str, list[str]]()
        records = [(*record, *[""] * len(table.columns)) for record in table.header]
        for place, name in enumerate(table.positions):
            for known in (
                name,
                *(record[place] for record in records[:1]),
                *_import_id(records, place),
            ):
                index.setdefault(_folded(known), []).append(name)
        for name in table.positions:
            for mark in re.finditer(r"[/:]|(?<=\w)[-.](?=\w)", name):
                index.setdefault(_folded(name[mark.end() :]), []).append(name)
        return index


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("-", "_").split())


def _import_id(records: list[tuple[str, ...]], place: int) -> Iterator[str]:
    """Yield what Qualtrics' last header row calls a column, such as `QID7_2`."""
    cell = records[-1][place] if len(records) > 1 else ""
    if parts := re.findall(r"""["'](?:ImportId|choiceId)["']\s*:\s*["']([^"']*)""", cell):
        yield "_".join(parts)


def _refuse_another_survey(table: Table, instrument: Instrument, found: dict[str, Binding]) -> None:
    metadata = {name for name, spec in table.hints.questions.items() if spec.kind == "ignore"}
    columns = table.positions.keys() - metadata
    fitting = [located for located in found.values() if located.fits]
    covered = len(columns & {c for f in fitting for c in (f.name, *f.boxes.values())})
    shares = covered / max(len(columns), 1), len(fitting) / len(instrument.items)
    if shares[0] < 0.1 or max(shares) < 0.5 or 2 * len(fitting) < len(found):
        raise InputError(
            f"The {instrument.tool} is that of another survey: it describes {covered:,} of the "
            f"{len(columns):,} columns of {table.source}. Check that the two belong together."
        )


def _spec(located: Binding, gates: dict[str, Binding], is_calculated: bool) -> QuestionSpec:
    spec, spelt = located.item.spec, located.spelt
    keys: dict[str, Any] = {key: getattr(spec, key) for key in spec.model_fields_set}
    keys |= {"impute": False} if is_calculated and spec.kind != "ignore" else {}
    if spec.levels:
        whole = located.is_joined and len(located.boxes) < len(spelt)
        keys["levels"] = tuple(spelt[code] for code in (spelt if whole else located.boxes or spelt))
    if located.boxes:
        keys["columns"] = tuple(located.boxes.values())
    if not located.is_joined:
        keys.pop("separator", None)
    if spec.valid:
        keys["valid"] = _in_spelling(spec.valid, spelt)
    if spec.exclusive:
        keys["exclusive"] = tuple(spelt.get(code, code) for code in spec.exclusive)
    # A test of a column that the table lacks might have held for anybody.
    rule = any_of((_respelt(condition, gates),) for condition in spec.conditions)
    keys["asked_if"] = rule if rule and rule != ALWAYS else None
    return QuestionSpec(**{key: value for key, value in keys.items() if value is not None})


def _in_columns(sql: str, usable: dict[str, Binding]) -> str:
    """Rename a formula's questions, if the table has them all, and in the same codes."""
    parts = sql.split('"')
    for located in map(usable.get, parts[1::2]):
        is_coded = located and all(code == text for code, text in located.spelt.items())
        if not located or not is_coded or located.item.spec.kind == "multi":
            return ""
    parts[1::2] = (quoted(usable[name].name) for name in parts[1::2])
    return "".join(parts)


def _respelt(condition: Condition, gates: dict[str, Binding]) -> Condition:
    known = ((gates[name], match) for name, match in condition.items() if name in gates)
    return {gate.name: _in_spelling(match, gate.spelt) for gate, match in known}


def _in_spelling(match: Match, spelt: dict[str, str]) -> Match:
    keys = match.given
    if match.is_range and any(code != text for code, text in spelt.items()):
        inside = (c for c in spelt if re.fullmatch(r"-?\d+", c) and match.counts(int(c)))
        keys = {key: value for key, value in keys.items() if key not in ENDS}
        keys["levels"] = (*match.levels, *inside)
    keys |= {"levels": [spelt.get(code, code) for code in keys.get("levels", ())]}
    keys |= {"unless": _in_spelling(match.unless, spelt)} if match.unless else {}
    keys |= {"all": [_in_spelling(part, spelt) for part in match.all]}
    return Match.model_validate({key: value for key, value in keys.items() if value != []})


def _leads(specs: dict[str, QuestionSpec], start: str, goal: str) -> bool:
    """Whether a question depends on another, so that the other cannot depend on it."""
    reached = [start]
    for name in reached:
        conditions = specs[name].conditions if name in specs else ()
        reached += {gate for condition in conditions for gate in condition} - {*reached}
    return goal in reached


def _listing(lacking: list[str]) -> Iterable[str]:
    if not lacking:
        return []
    rest = [f"  and {len(lacking) - MOST_LISTED:,} more."] * (len(lacking) > MOST_LISTED)
    opening = (
        f"{len(lacking):,} of the questionnaire's rules could not be translated whole. Where it is "
        "routing, the rest is learnt from the blanks:"
    )
    return ["\n".join([opening, *lacking[:MOST_LISTED], *rest])]
