"""Reading a TOML file of settings, with every fault reported at its line."""

import hashlib
import re
import reprlib
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jaccal.codebook.findings import Finding, Key
from jaccal.errors import suggest
from jaccal.places import faults
from jaccal.places.addresses import Place
from jaccal.places.secrets import scrubbed
from jaccal.places.text import decode

Model = TypeVar("Model", bound=BaseModel)
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80


@dataclass(frozen=True)
class TomlFile:
    """A file's name and text, read once."""

    name: str
    text: str
    digest: str = ""  # The SHA-256 of its bytes.

    @classmethod
    def read(cls, path: Place) -> "TomlFile":
        """Read it. TOML is UTF-8, but Notepad and PowerShell save it in other ways too."""
        with faults.explaining("read", path):
            content = path.read_bytes()
        text = decode(content, str(path))[0].lstrip("\ufeff")
        return cls(str(path), text, hashlib.sha256(content).hexdigest())

    def parse(self, model: type[Model]) -> tuple[Model | None, list[Finding]]:
        """Validate the file. Faulty keys are reported and dropped, so the rest can be checked."""
        try:
            data = tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
            return None, [Finding(f"This is not valid TOML: {reason}.", True, self.name)]
        try:
            return model.model_validate(data), []
        except ValidationError as invalid:
            errors = invalid.errors()
        findings = [
            self.placed(Finding(describe_fault(model, fault), True, key=fault["loc"]))
            for fault in errors
        ]
        for fault in errors:
            _drop(data, fault["loc"])
        with suppress(ValidationError):
            return model.model_validate(data), findings
        return None, findings

    def placed(self, finding: Finding) -> Finding:
        """Give a finding about a key the line on which that key is set."""
        if not finding.key:
            return finding
        starts = (finding.key[:size] for size in range(len(finding.key), 0, -1))
        line = next(filter(None, map(self._lines.get, starts)), None)
        return replace(finding, file=self.name, lines=(line,)) if line else finding

    @cached_property
    def _lines(self) -> dict[Key, int]:
        """The first line within each key."""
        first_lines: dict[Key, int] = {}
        for number, key in self._keys():
            for size in range(len(key)):
                first_lines.setdefault(key[: size + 1], number)
        return first_lines

    def _keys(self) -> Iterator[tuple[int, Key]]:
        """Yield the keys that each line sets. tomllib keeps no places, so it reads each alone."""
        table: Key = ()
        array: Key = ()  # The list that is open, if it takes several lines.
        entries = Counter[Key]()
        for number, line in enumerate(self.text.split("\n"), 1):
            setting = re.match(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'#])+=""", line)
            if not array and line.lstrip().startswith("[") and (header := _read(line)):
                table = _path(header)
                if table[-1] == 0:  # One more table of an array.
                    entries[table] += 1
                    table = (*table[:-1], entries[table] - 1)
                yield number, table
                continue
            if not array and setting and (named := _read(setting[0] + "0")):
                yield number, (key := table + _path(named))
                line = line[setting.end() :].lstrip()
                array, line = (key, line[1:]) if line.startswith("[") else ((), "")
            if array:
                last = _read(f"items = [{line}")
                for _ in (last or _read(f"items = [{line}\n]")).get("items", ()):
                    yield number, (*array, entries[array])
                    entries[array] += 1
                array = () if last else array


def _read(line: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(line + "\n")
    return {}


def describe_fault(model: type[BaseModel], fault: Any) -> str:
    """Put one of pydantic's faults in a user's words."""
    dotted = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        schema, (*table, key) = model.model_json_schema(), fault["loc"]
        if table and key in _keys_at(schema, ()):
            return f"Unknown key {dotted!r}. Move {key!r} up, above the first line in [brackets]."
        return f"Unknown key {dotted!r}.{suggest(str(key), _keys_at(schema, tuple(table)))}"
    if fault["type"] == "missing":
        return f"The key {dotted!r} is required."
    message = fault["msg"].removeprefix("Value error, ").replace("tuple", "list")
    given = scrubbed(fault["input"]) if isinstance(fault["input"], str) else fault["input"]
    return f"{dotted} = {_SHORT.repr(given)}: {message}." if dotted else f"{message}."


def _keys_at(schema: dict[str, Any], key: Key) -> list[str]:
    """Return the keys allowed in the table at `key`."""

    def tables(node: dict[str, Any]) -> dict[str, Any]:
        while inner := node.get("anyOf", [None])[0] or node.get("items"):
            node = inner
        return schema["$defs"][node["$ref"].split("/")[-1]] if "$ref" in node else node

    node = schema
    for part in (part for part in key if isinstance(part, str)):
        node = tables(node.get("properties", {}).get(part) or node["additionalProperties"])
    return list(node.get("properties", {}))


def _path(nested: Any) -> Key:
    if isinstance(nested, list):
        return (0,)
    if not isinstance(nested, dict) or not nested:
        return ()
    ((key, inner),) = nested.items()
    return (key, *_path(inner))


def _drop(data: Any, key: Key) -> None:
    """Remove the innermost table key on the way to a fault."""
    holder = None
    for part in key:
        if isinstance(data, dict) and part in data:
            holder = (data, part)
            data = data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            data = data[part]
    if holder:
        del holder[0][holder[1]]
