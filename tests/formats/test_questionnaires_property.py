"""Random forms, with respondents led through them by plain Python that follows each tool's rules.

To both tools a skipped answer and a hidden one are the same blank, which is None here.
"""

import operator
from dataclasses import dataclass

import numpy as np
import openpyxl
import polars as pl
import pytest

from support import clean, write

CODES = (1, 2, 3)
COMPARERS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


@dataclass
class Expression:
    text: str
    of: object  # A function of a row.
    reads: tuple = ()


@dataclass
class Field:
    name: str
    kind: str
    shown: Expression
    formula: Expression | None = None


class Odk:
    unequal = "!="

    def reference(self, name):
        return f"${{{name}}}"

    def compared(self, answer, comparer, value):
        return comparer == "!=" if answer is None else COMPARERS[comparer](answer, value)

    def ticks(self, name, code, random):
        return [
            (f"selected(${{{name}}}, '{code}')", lambda ticks: code in ticks),
            (f"${{{name}}} = '{code}'", lambda ticks: ticks == {code}),
            (f"${{{name}}} != '{code}'", lambda ticks: ticks != {code}),
            (f"count-selected(${{{name}}}) < 2", lambda ticks: len(ticks) < 2),
        ][random.integers(4)]

    def lenient_sum(self, a, b):
        return f"coalesce(${{{a}}}, 0) + coalesce(${{{b}}}, 0)", lambda x, y: (x or 0) + (y or 0)

    def cells(self, field, answer):
        if field.kind == "multi":
            return {field.name: " ".join(map(str, sorted(answer))) if answer else None}
        return {field.name: answer}

    def save(self, fields):
        types = {"single": "select_one c", "multi": "select_multiple c", "number": "integer"}
        book = openpyxl.Workbook()
        survey, choices = book.create_sheet("survey"), book.create_sheet("choices")
        survey.append(["type", "name", "label", "relevant", "calculation"])
        for f in fields:
            formula = f.formula and f.formula.text
            survey.append([types.get(f.kind, "calculate"), f.name, f.name, f.shown.text, formula])
        for row in [["list_name", "name", "label"], *(["c", c, f"Option {c}"] for c in CODES)]:
            choices.append(row)
        book.save("form.xlsx")
        return "form.xlsx"


class Redcap(Odk):
    unequal = "<>"

    def reference(self, name):
        return f"[{name}]"

    def ticks(self, name, code, random):
        state = int(random.integers(2))
        return f"[{name}({code})] = '{state}'", lambda ticks: (code in ticks) == state

    def lenient_sum(self, a, b):
        return f"sum([{a}], [{b}])", lambda x, y: None if x is y is None else (x or 0) + (y or 0)

    def cells(self, field, answer):
        if field.kind == "multi":
            return {f"{field.name}___{code}": int(code in (answer or ())) for code in CODES}
        return {field.name: answer}

    def save(self, fields):
        types = {"single": "radio", "multi": "checkbox", "number": "text", "calculation": "calc"}
        listed = " | ".join(f"{code}, Option {code}" for code in CODES)
        rows = [
            {
                "field_name": f.name,
                "field_type": types[f.kind],
                "field_label": f.name,
                "select_choices_or_calculations": f.formula.text if f.formula else listed,
                "text_validation_type": "integer" * (f.kind == "number"),
                "branching_logic": f.shown.text,
            }
            for f in fields
        ]
        return write("form.csv", pl.DataFrame(rows))


def atom(tool, field, random):
    name, value = field.name, int(random.choice(CODES))
    if field.kind == "multi":
        text, test = tool.ticks(name, value, random)
        return Expression(text, lambda row: test(row[name] or set()), (name,))
    comparer = random.choice(["=", "!=", "<", ">="][: 2 if field.kind == "single" else 4])
    start = f"{tool.reference(name)} {comparer.replace('!=', tool.unequal)}"
    if comparer in "!=" and random.random() < 0.25:
        return Expression(
            f"{start} ''", lambda row: (row[name] is None) == (comparer == "="), (name,)
        )
    value += comparer == "<"
    return Expression(
        f"{start} {value}", lambda row: tool.compared(row[name], comparer, value), (name,)
    )


def condition(tool, fields, random):
    first, second = (atom(tool, fields[at], random) for at in random.integers(len(fields), size=2))
    both = first.reads + second.reads
    return [
        first,
        first,
        Expression(f"{first.text} and {second.text}", lambda r: first.of(r) and second.of(r), both),
        Expression(f"{first.text} or {second.text}", lambda r: first.of(r) or second.of(r), both),
        Expression(f"not({first.text})", lambda r: not first.of(r), first.reads),
    ][random.integers(5 if type(tool) is Odk else 4)]


def calculation(tool, fields, random):
    plain = [field for field in fields if field.kind != "multi"]
    a, b = (plain[at].name for at in random.choice(len(plain), 2, replace=False))
    test = atom(tool, plain[random.integers(len(plain))], random)
    strict = f"{tool.reference(a)} + {tool.reference(b)}"
    lenient, add = tool.lenient_sum(a, b)
    return [
        Expression(strict, lambda r: None if None in (r[a], r[b]) else r[a] + r[b], (a, b)),
        Expression(lenient, lambda r: add(r[a], r[b]), (a, b)),
        Expression(f"if({test.text}, 1, 2)", lambda r: 1 if test.of(r) else 2, test.reads),
    ][random.integers(3)]


def form(tool, random):
    always = Expression("", lambda _: True)
    fields = [Field("q0", "single", always), Field("q1", "number", always)]
    for name in (f"q{number}" for number in range(2, 9)):
        kind = random.choice(["single", "single", "number", "multi", "calculation"])
        if kind == "calculation":
            fields.append(Field(name, kind, always, calculation(tool, fields, random)))
        else:
            shown = condition(tool, fields, random) if random.random() < 0.7 else always
            fields.append(Field(name, kind, shown))
    return fields


def interview(fields, random):
    """Return what one respondent would have said, what they did, and what they were shown."""
    truth, said, shown = {}, {}, set()
    for field in fields:
        if field.formula:
            said[field.name] = field.formula.of(said)
            continue
        ticks = {int(code) for code in random.choice(CODES, 2)}
        own = {"single": min(ticks), "multi": ticks, "number": int(random.integers(6))}
        truth[field.name] = own[field.kind]
        shown |= {field.name} if field.shown.of(said) else set()
        answers = field.name in shown and random.random() > 0.12
        said[field.name] = truth[field.name] if answers else None
    return truth, said, shown


@pytest.mark.parametrize("tool", [Odk(), Redcap()], ids=["xlsform", "redcap"])
@pytest.mark.parametrize("seed", range(40))
def test_nothing_unshown_is_filled_and_every_deduction_is_true(tool, seed):
    random = np.random.default_rng(seed)
    fields = form(tool, random)
    people = [interview(fields, random) for _ in range(80)]
    rows = [
        {"id": number} | {c: v for f in fields for c, v in tool.cells(f, said[f.name]).items()}
        for number, (_, said, _) in enumerate(people)
    ]
    table = pl.DataFrame(rows, infer_schema_length=None)
    options = {"method": "mode", "fill": ["draw", "best"][seed % 2]}
    fills = clean(table, questionnaire=tool.save(fields), **options).flags.drop_nulls("value")
    by_name = {field.name: field for field in fields}
    assert fills.filter(status="imputed").height > 5
    for number, name, value, status, _ in fills.filter(pl.col("status") != "derived").rows():
        truth, said, shown = people[int(number)]
        field, completed = by_name[name], dict(said)
        for other, text in fills.filter(id=number).select("question", "value").rows():
            is_multi = by_name[other].kind == "multi"
            completed[other] = {int(c) for c in text if c.isdigit()} if is_multi else int(text)
        # A filter that was skipped is filled first, and its fill then leads to the follow-up.
        reopened = {gate: completed[gate] for gate in field.shown.reads}
        ways = [said | reopened, *(said | {gate: own} for gate, own in reopened.items())]
        assert name in shown or any(map(field.shown.of, ways)), (field, said)
        assert status != "deduced" or completed[name] == truth[name], (field, said, value)
