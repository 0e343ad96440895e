"""Lay a questionnaire on a table: find each question's columns, and spell its codes as they do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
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

    @property
    def labels(self) -> dict[str, str]:
        """Each choice's first label, unless the table has the labels already."""
        choices = self.item.choices.items()
        return {code: own[0] for code, own in choices if any(own[:1]) and self.spelt[code] == code}


@dataclass(frozen=True)
class Bound:
    """A codebook with the questionnaire beneath it, and what became of each item's routing."""

    codebook: Codebook
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ()  # "translated", "absent" or "untranslated".
    # By question: the label of each code that the table holds in its place.
    labels: dict[str, dict[str, str]] = field(default_factory=dict)


def bind(table: Table, user: Codebook) -> Bound:
    """Turn the questionnaire, if there is one, into entries of the codebook. The user's own win."""
    if not (instrument := user.instrument):
        return Bound(user)
    bindings = _locate_items(table, instrument)
    unfit = [repr(binding.name) for binding in bindings.values() if not binding.fits]
    reserved = _reserved_columns(user)
    bindings = {
        key: binding
        for key, binding in bindings.items()
        if binding.fits and reserved.isdisjoint({binding.name, *binding.boxes.values()})
    }
    translation = _Translation(instrument, user, bindings)
    outcomes = translation.outcomes
    routed = tuple(outcomes.get(item.name, "absent") for item in instrument.items if item.routing)
    note = f"The {instrument.tool} describes {len(bindings):,} of the table's questions."
    if routed:
        note += (
            f" Of its {len(routed):,} routing rules, {routed.count('translated'):,} are translated "
            f"and {routed.count('absent'):,} concern columns that the table lacks."
        )
    warnings = [_listing(translation.lacking)] if translation.lacking else []
    if unfit:
        warnings.append(
            f"Most answers to {some(unfit)} are not the questionnaire's, so it is not used there."
        )
    labels = {own.name: own.labels for own in bindings.values()}
    return Bound(translation.beneath(user), (note,), tuple(warnings), routed, labels)


def _locate_items(table: Table, instrument: Instrument) -> dict[str, Binding]:
    """Find each item's columns, and any other column that the routing tests."""
    headers = _Headers(table)
    bindings = {item.name: own for item in instrument.items if (own := headers.locate(item))}
    _refuse_another_survey(table, instrument, bindings)
    for name in {q for item in instrument.items for c in item.spec.conditions for q in c}:
        if all(name != item.name for item in instrument.items) and name in table.positions:
            embedded = Item(name=name, spec=QuestionSpec(kind="nominal", impute=False))
            bindings[name] = Binding(embedded, name, True, {}, {})
    return bindings


def _reserved_columns(user: Codebook) -> set[str]:
    """Name the columns that the user has grouped, ignored, or taken for the id or the design."""
    grouped = {c for name, spec in user.questions.items() for c in spec.members(name)[1:]}
    ignored = {name for name, spec in user.questions.items() if spec.kind == "ignore"}
    return {*grouped, *ignored, *(user.id or ()), *user.design.values()}


class _Translation:
    """The items that a table holds as entries of a codebook, and what could not be translated."""

    def __init__(
        self, instrument: Instrument, user: Codebook, bindings: dict[str, Binding]
    ) -> None:
        self._bindings = bindings
        self._gates = {key: own for key, own in bindings.items() if own.item.spec.kind != "ignore"}
        self._relied_on = {*user.named_by_rules(), *user.questions}
        for item in instrument.items:
            in_rule = item.rule.split('"')
            self._relied_on.update(*item.spec.conditions, *item.forbidden, item.inputs, in_rule)
        self._specs: dict[str, QuestionSpec] = {}
        self._rules: list[str] = []
        self.lacking: list[str] = []  # A line for each rule that was not translated whole.
        self.outcomes: dict[str, str] = {}  # Of each item's routing.
        for located in bindings.values():
            self._translate(located)

    def beneath(self, user: Codebook) -> Codebook:
        """Return the user's codebook, laid over these entries."""
        specs = dict(self._specs)
        for name, declared in user.questions.items():
            base = specs.get(name, declared)
            if declared.kind not in (None, base.kind):
                base = QuestionSpec(asked_if=base.asked_if)
            specs[name] = overlaid(base, declared)
        forbidden = [
            _respelt(condition, self._gates)
            for located in self._gates.values()
            for condition in located.item.forbidden
            if condition.keys() <= self._gates.keys()
        ]
        update: dict[str, Any] = {
            "questions": specs,
            "forbidden": (*user.forbidden, *forbidden),
            "instrument": None,
        }
        if self._rules:
            update["rules"] = (*(user.rules or ()), *self._rules)
        return user.model_copy(update=update)

    def _translate(self, located: Binding) -> None:
        item, name, gates = located.item, located.name, self._gates
        named = {q for condition in item.spec.conditions for q in condition}
        usable = {
            q: gates[q]
            for q in named & gates.keys()
            if not _leads(self._specs, gates[q].name, name)
        }
        spec = _spec(located, usable, any(other in self._bindings for other in item.inputs))
        faults = dict(item.untranslated)
        lost = named - usable.keys()
        failed = "routing" in faults or lost & self._bindings.keys()
        if lost:
            faults["routing"] = item.routing
        if (formula := _in_columns(item.calculation, gates)) and item.name in gates:
            spec = overlaid(spec, QuestionSpec(derived=formula, impute=True))
        elif item.spec.ignores_blanks and item.name not in self._relied_on:
            # It would mislead the fills of whatever it was computed without.
            spec = QuestionSpec(kind="ignore")
        if (ticks := gates.get(item.among)) and ticks.spelt.items() >= located.spelt.items():
            spec = overlaid(spec, QuestionSpec(among=ticks.name))
        elif item.among:
            faults["choices"] = "carried forward"
        if rule := _in_columns(item.rule, gates):
            self._rules.append(rule)
            faults.pop("constraint", None)
        self._specs[name] = spec
        for what, text in faults.items():
            self.lacking.append(f"  {name}, {what}: {brief(text, LONGEST_RULE)}")
        self.outcomes[item.name] = "untranslated" if failed else "absent" if lost else "translated"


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
        boxes = self._boxes(names, spellings) if item.spec.kind == "multi" else {}
        if not (joined or boxes):
            return None
        if boxes and not joined:  # REDCap gives each of its codes for no answer a box.
            stem, known = f"{item.name}___", {*boxes.values()}
            for column in self._table.positions:
                if column.startswith(stem) and column not in known:
                    code = column.removeprefix(stem)
                    boxes[code] = column
                    spellings = [spelt | {code: code} for spelt in spellings]
        self._taken |= {*boxes.values(), *filter(None, [joined])}
        candidates = (*item.aliases, item.name, f"{item.name} (choices)")
        name = joined or next(n for n in candidates if n not in self._table.positions)
        located = Binding(item, name, bool(joined), boxes, spellings[0])
        return self._spelling(located, spellings) if joined and item.choices else located

    def _boxes(self, names: tuple[str, ...], spellings: list[dict[str, str]]) -> dict[str, str]:
        """Find a multi-select's column for each code, by the way of naming that finds the most."""
        tried = (
            {code: c for code, text in spelt.items() if (c := self._column(form.format(n, text)))}
            for n in names
            for spelt in spellings
            for form in BOX_NAMES
        )
        return max((t for t in tried if len({*t.values()}) == len(t)), key=len, default={})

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
            first_header = [records[0][place]] if records else []
            for known in (name, *first_header, *_import_id(records, place)):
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


def _refuse_another_survey(
    table: Table, instrument: Instrument, bindings: dict[str, Binding]
) -> None:
    metadata = {name for name, spec in table.hints.questions.items() if spec.kind == "ignore"}
    columns = table.positions.keys() - metadata
    fitting = [located for located in bindings.values() if located.fits]
    covered = len(columns & {c for f in fitting for c in (f.name, *f.boxes.values())})
    shares = covered / max(len(columns), 1), len(fitting) / len(instrument.items)
    if shares[0] < 0.1 or max(shares) < 0.5 or 2 * len(fitting) < len(bindings):
        raise InputError(
            f"The {instrument.tool} is that of another survey: it describes {covered:,} of the "
            f"{len(columns):,} columns of {table.source}. Check that the two belong together."
        )


def _spec(located: Binding, gates: dict[str, Binding], is_calculated: bool) -> QuestionSpec:
    spec, spelt = located.item.spec, located.spelt
    keys: dict[str, Any] = {key: getattr(spec, key) for key in spec.model_fields_set}
    if is_calculated and spec.kind != "ignore":
        keys["impute"] = False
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
    if match.unless:
        keys |= {"unless": _in_spelling(match.unless, spelt)}
    keys |= {"all": [_in_spelling(part, spelt) for part in match.all]}
    return Match.model_validate({key: value for key, value in keys.items() if value != []})


def _leads(specs: dict[str, QuestionSpec], start: str, goal: str) -> bool:
    """Whether a question depends on another, so that the other cannot depend on it."""
    reached = [start]
    for name in reached:
        conditions = specs[name].conditions if name in specs else ()
        reached += {gate for condition in conditions for gate in condition} - {*reached}
    return goal in reached


def _listing(lacking: list[str]) -> str:
    opening = (
        f"{len(lacking):,} of the questionnaire's rules could not be translated whole. Where it is "
        "routing, the rest is learnt from the blanks:"
    )
    lines = [opening, *lacking[:MOST_LISTED]]
    if len(lacking) > MOST_LISTED:
        lines.append(f"  and {len(lacking) - MOST_LISTED:,} more.")
    return "\n".join(lines)
