"""Tell the flags and the manifests that jaccal wrote from other people's files and tables."""

from collections.abc import Collection
from contextlib import suppress

from jaccal.codebook.codebook import FileOptions
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.names import INPUT
from jaccal.places.addresses import Place

COLUMNS = {"flags": {"id", "question", "value", "status", "probability"}, "manifest": {"manifest"}}


def has_own_columns(kind: str, names: Collection[str]) -> bool:
    """Whether a table has just the columns that jaccal gives it. A reviewer may have added one."""
    return {*names} - {"imputation", "old_value", INPUT} == COLUMNS[kind]


def is_own_file(kind: str, path: Place) -> bool:
    """Whether a file is what its name says. Only its start is parsed."""
    snapshot, parts = Snapshot.of_file(path), files.in_parts(path)
    if kind == "manifest":
        return b'"jaccal_manifest"' in snapshot.opened().read(100)
    with suppress(InputError, StopIteration):
        assert parts
        plain = FileOptions(skip_rows=0, header_rows=1)
        return has_own_columns(kind, next(parts.batches(snapshot, plain)).positions)
    return False


def refusal(kind: str, name: object) -> InputError:
    """Say why a side file or table is left alone."""
    remedy = " or put the flags elsewhere with --flags," if kind == "flags" else ""
    return InputError(
        f"{name} is where the {kind} would go, and it holds something else, which would be lost. "
        f"Move it,{remedy} or give the output another name."
    )
