"""Qualtrics' `.qsf`: JSON that holds the questions, their blocks, and the flow through those.

A question goes by its id, such as `QID7`, and a row of a grid by `QID7_2`, as in an export's
`ImportId`s. The export tags are their aliases.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from jaccal.codebook.codebook import Instrument, Item
from jaccal.formats.snapshot import Snapshot
from jaccal.questionnaires import logic
from jaccal.questionnaires.items import Choices, Stated, item, plain
from jaccal.questionnaires.logic import TRUE, Logic
from jaccal.questionnaires.qualtrics_logic import Payload, Routing, both, by_id, codes

NO_ANSWERS = ("DB", "Timing", "Meta", "Captcha", "Draw", "FileUpload")


def read(snapshot: Snapshot) -> Instrument:
    """Read every question that the flow can reach."""
    payloads = defaultdict(list)
    for element in json.loads(snapshot.content)["SurveyElements"]:
        payloads[element["Element"]].append(element["Payload"])
    questions = {question["QuestionID"]: question for question in payloads["SQ"]}
    blocks = {block["ID"]: block for group in payloads["BL"] for block in by_id(group).values()}
    if not payloads["FL"]:
        raise KeyError("a survey flow")
    routing = Routing(questions, blocks)
    randomised = {id_ for block in blocks.values() for id_ in _shown_to_some(block)}
    items = (
        _with_skips(entry) if id_ in randomised else entry
        for id_, reached in routing.reached(payloads["FL"][0]).items()
        for entry in _items(questions[id_], reached, routing)
    )
    return Instrument(tool="Qualtrics survey", items=tuple(items))


def _shown_to_some(block: Payload) -> list[str]:
    """Return the questions of a block that shows each respondent a random few of them."""
    options = by_id(block.get("Options"))
    advanced = by_id(by_id(options.get("Randomization")).get("Advanced"))
    listed = [element.get("QuestionID") for element in block.get("BlockElements") or ()]
    pools = {"RandomWithOnlyX": listed, "Advanced": advanced.get("RandomSubSet")}
    pool = [*filter(None, pools.get(options.get("RandomizeQuestions", "")) or ())]
    return pool if 0 < int(advanced.get("TotalRandSubset") or 0) < len(pool) else []


def _with_skips(entry: Item) -> Item:
    """Take all its blanks for skips, as no export says who was shown a randomised question."""
    return entry.model_copy(update={"spec": entry.spec.model_copy(update={"blank": "skip"})})


def _carried(question: Payload, routing: Routing) -> tuple[Payload, dict[str, Logic]]:
    """Return the multiple choice whose options a question takes over, and who is offered each."""
    locator = str(by_id(question.get("DynamicChoices")).get("Locator"))
    match = re.match(r"q://(\w+)/ChoiceGroup/(S|Uns)electedChoices$", locator)
    source = routing.questions.get(match[1], {}) if match else {}
    if not match or source.get("QuestionType") != "MC" or source.get("DynamicChoices"):
        return {}, {}
    ticked = {id_: logic.chose(match[1], code) for id_, code in codes(source).items()}
    return source, {id_: own if match[2] == "S" else ~own for id_, own in ticked.items()}


def _items(question: Payload, reached: Stated, routing: Routing) -> Iterator[Item]:
    type_, id_, tag = (question.get(k, "") for k in ("QuestionType", "QuestionID", "DataExportTag"))
    shown, text = both(reached, routing.displayed(question)), question.get("QuestionText")
    rows, selector = by_id(question.get("Choices")), question.get("Selector") or ""
    checks = by_id(by_id(question.get("Validation")).get("Settings"))
    source, offered_if = _carried(question, routing)
    if type_ == "SBS":
        for column in by_id(question["AdditionalQuestions"]).values():
            yield from _items(column | {"QuestionType": "Matrix"}, shown, routing)
    elif type_ == "MC":
        yield _multiple_choice(question, shown, routing, checks)
    elif type_ == "TE" and selector != "FORM" and checks.get("ContentType") == "ValidNumber":
        ends = by_id(checks.get("ValidNumber"))
        limits = [(">=", ends.get("Min")), ("<=", ends.get("Max"))]
        given = [(sign, str(end)) for sign, end in limits if end not in (None, "")]
        valid = logic.every(logic.compare(id_, sign, end) for sign, end in given)
        yield item(id_, "numeric", [text], {}, shown, (valid, str(ends)), aliases=(tag,))
    elif type_ in NO_ANSWERS or not (rows or source):
        kind = "ignore" if type_ in (*NO_ANSWERS, "TE") else None
        yield item(id_, kind, [text], {}, shown, aliases=(tag,))
    else:
        kind, answers = _kind_of_rows(question), _choices(question, "Answers")
        choices = answers if kind in ("nominal", "multi") else {}
        more = {"separator": ","} if kind == "multi" else {}
        rows |= {f"x{id_}": row for id_, row in by_id(source.get("Choices")).items()}
        for row_id, row in rows.items():
            label = f"{plain(text)} - {plain(row.get('Display'))}"
            own = by_id(question.get("ChoiceDataExportTags")).get(row_id)
            aliases = [f"{tag}_{own}", own] if own else []
            aliases.append(f"{tag}_{row_id}")
            carried = offered_if.get(row_id[1:], TRUE) if row_id.startswith("x") else TRUE
            if carried != TRUE:
                aliases.append(f"{tag}_{row_id[1:]}")
            asked = both(shown, routing.displayed(row))
            asked = both(asked, (carried, "" if carried == TRUE else "carried forward"))
            yield item(f"{id_}_{row_id}", kind, [label], choices, asked, more=more, aliases=aliases)


def _multiple_choice(question: Payload, shown: Stated, routing: Routing, checks: Payload) -> Item:
    id_, rows, code_of = question["QuestionID"], by_id(question.get("Choices")), codes(question)
    kind = "multi" if (question.get("Selector") or "").startswith("M") else "nominal"
    source, offered_if = _carried(question, routing)
    offers = [  # Each code, and who is offered it.
        (code_of[choice], offered)
        for choice, row in rows.items()
        if (offered := routing.displayed(row)[0]).is_exact
    ]
    choices, among, lacking = _choices(question, "Choices"), "", []
    if source and not rows and not question.get("RecodeValues"):
        theirs = _choices({**source, "RecodeValues": None}, "Choices")
        choices = {code: (*texts, f"x{code}") for code, texts in theirs.items()}
        is_plain = kind == "nominal" and "/Selected" in question["DynamicChoices"]["Locator"]
        is_plain &= source["Selector"].startswith("M") and not source.get("RecodeValues")
        if is_plain:
            among = source["QuestionID"]
        else:
            offers += offered_if.items()
    elif source:
        lacking.append(("choices", "carried forward, beside choices or codes of its own"))
    elif question.get("DynamicChoices"):
        lacking.append(("choices", "carried forward"))
    unoffered = [logic.every([logic.chose(id_, code), ~offered]) for code, offered in offers]
    alone = [code_of[choice] for choice, row in rows.items() if row.get("ExclusiveAnswer")]
    most = int(checks.get("MaxChoices") or 0) if checks.get("Type") == "ChoiceRange" else 0
    ticks = {"separator": ",", "exclusive": alone or None, "max_ticked": most or None}
    return item(
        id_,
        kind,
        [question.get("QuestionText")],
        choices,
        shown,
        more=ticks if kind == "multi" else {},
        aliases=(question.get("DataExportTag", ""),),
        among=among,
        untranslated=lacking,
        forbidden=tuple(condition for way in unoffered for condition in way.true),
    )


def _kind_of_rows(question: Payload) -> str | None:
    if "TE" in (question["QuestionType"], question.get("Selector")):
        return "ignore"
    if question["QuestionType"] in ("Slider", "CS"):
        return "numeric"
    if question["QuestionType"] == "Matrix" and question.get("Selector") in ("Likert", "Bipolar"):
        return "multi" if question.get("SubSelector") == "MultipleAnswer" else "nominal"
    return None


def _choices(question: Payload, key: str) -> Choices:
    """Return each code's other spellings: its text, its label for exports, and its id."""
    listed, code_of = by_id(question.get(key)), codes(question)
    if question.get("DynamicChoices") and key == "Choices":
        return {}
    order = [str(id_) for id_ in question.get(f"{key[:-1]}Order") or () if str(id_) in listed]
    texts = {id_: plain(listed[id_].get("Display")) for id_ in dict.fromkeys([*order, *listed])}
    named = by_id(question.get("VariableNaming"))
    return {
        code_of.get(id_, id_): (text, plain(named.get(id_, text)), id_)
        for id_, text in texts.items()
    }
