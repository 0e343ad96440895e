"""The commands that read the store, and never start Prefect: explain, report and the like."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from jaccal.cli import explanations, summaries, terminal
from jaccal.cli.options import Json, Output, Storing
from jaccal.errors import InputError, some
from jaccal.names import DEFAULT_STORE, DEFAULT_WAIT

if TYPE_CHECKING:
    from jaccal.store.store import Store


def explain(
    id: Annotated[str, Parameter(allow_leading_hyphen=True)],
    question: str,
    /,
    *,
    run: str | None = None,
    imputation: int = 1,
    json: Json = False,
    storing: Storing | None = None,
) -> None:
    """Say why a cell has its value.

    Parameters
    ----------
    id
        The respondent's id, as the flags give it.
    question
        The question's name.
    run
        The run's number. By default the latest that has this id.
    imputation
        Which of several imputations.
    """
    from jaccal.report import explanation

    cell = explanation.explain(_open(storing), id, question, run, imputation)
    terminal.present(cell, explanations.in_words, json=json)


def report(run: str | None = None, /, *, output: Output, storing: Storing | None = None) -> None:
    """Write a run's HTML report.

    Parameters
    ----------
    run
        The run's number. By default the latest.
    """
    from jaccal.places import faults
    from jaccal.places.privacy import Readers
    from jaccal.publishing import publish
    from jaccal.report import earlier
    from jaccal.store import copies
    from jaccal.store.runs import find_filled

    store, path = _open(storing), _path(storing)
    publish.check_page(output)
    publish.check_writable([output], [path])
    number = find_filled(store, run, published=False)["run"]
    publish.publish_text(output, earlier.render(store, str(number)), Readers.of(path))
    if faults.is_permitted(store.path, "write"):
        copies.record(store, copies.REPORTS, output, number)
    terminal.say(f"Wrote {output}.")


def runs(*, json: Json = False, storing: Storing | None = None) -> None:
    """List the runs in the store."""
    from jaccal.store.runs import listed

    terminal.present(listed(_open(storing)), summaries.of_runs, json=json)


def prune(
    *,
    older_than: float = 0,
    forget: bool = False,
    json: Json = False,
    storing: Storing | None = None,
) -> None:
    """Free disk space. Explanations, reports and stored fits still work afterwards.

    Parameters
    ----------
    older_than
        Touch only the runs that started more than this many days ago.
    forget
        Remove those runs altogether, with their respondents' answers.
    """
    from jaccal.publishing.publish import check_writable
    from jaccal.store import prune as pruning

    if not 0 <= older_than < 100_000:
        raise InputError(f"--older-than takes a number of days, not {older_than}.")
    check_writable([_path(storing)], [])
    pruned = pruning.prune(_open(storing), older_than, forget=forget)
    terminal.present(pruned, summaries.of_prune, json=json)


def forget(
    *ids: Annotated[str, Parameter(allow_leading_hyphen=True)],
    undo: bool = False,
    json: Json = False,
    storing: Storing | None = None,
) -> None:
    """Remove some respondents' ids and answers from the store, and list the files that hold them.

    Parameters
    ----------
    ids
        Their ids, as the flags give them. In a panel, a person's id stands for all their rows.
    undo
        Let later runs take these ids again. It brings back nothing that was removed.
    """
    from jaccal.publishing.publish import check_writable
    from jaccal.store import erasure

    if not ids:
        raise InputError("Name a respondent: jaccal forget ID.")
    check_writable([_path(storing)], [])
    if undo:
        if strangers := erasure.readmit(_open(storing), ids):
            raise InputError(f"{some(map(repr, strangers))} had not been forgotten.")
        terminal.say("Later runs will take them again.")
        return
    forgotten = erasure.forget(_open(storing), ids)
    terminal.present(forgotten, summaries.of_forgetting, json=json)
    if forgotten.unchecked:
        raise InputError(
            f"Run(s) {some(forgotten.unchecked, 20)} may still hold their answers: they had no id "
            "column, and their inputs are gone. Remove them with `jaccal prune --forget`."
        )
    if forgotten.unknown:
        unknown = some(map(repr, forgotten.unknown))
        raise InputError(
            f"{_path(storing)} now holds no respondent {unknown}, but no run had that id. It may "
            "have been forgotten or pruned before, and files outside the store may still hold it. "
            "Stored inputs and the texts of errors were dropped all the same. Later runs leave the "
            "id out: if it was mistyped, repeat this with --undo."
        )


def _open(storing: Storing | None) -> "Store":
    from jaccal.store.store import Store

    wait = DEFAULT_WAIT if storing is None or storing.wait is None else storing.wait
    return Store.open(_path(storing), wait)


def _path(storing: Storing | None) -> Path:
    return (storing and storing.store) or Path(DEFAULT_STORE)
