"""Reading a TOML file of settings, with every fault reported at its line."""

import re
import reprlib
import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jaccal.errors import suggest
from jaccal.survey.findings import Finding
from jaccal.system import faults
from jaccal.system.text import decode

Model = TypeVar("Model", bound=BaseModel)
Key = tuple[str | int, ...]
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80


@dataclass(frozen=True)
class TomlFile:
    """A file's name and text, read once."""

    name: str
    text: str

    @classmethod
    def read(cls, path: Path) -> "TomlFile":
        """Read it. TOML is UTF-8, but Notepad and PowerShell save it in other ways too."""
        with faults.explaining("read", path):
            return cls(str(path), decode(path.read_bytes(), str(path))[0].lstrip("\ufeff"))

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
        matched, line = max(
            ((_shared(key, finding.key), -number) for number, key in self._keys()), default=(0, 0)
        )
        return replace(finding, file=self.name, lines=(-line,)) if matched else finding

    def _keys(self) -> list[tuple[int, Key]]:
        """Find the key that each line sets. tomllib keeps no positions, so it reads each alone."""
        found: list[tuple[int, Key]] = []
        table: Key = ()
        entries = Counter[Key]()
        for number, line in enumerate(self.text.split("\n"), 1):
            is_header = line.lstrip().startswith("[")
            setting = re.match(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^="'#])+=""", line)
            with suppress(tomllib.TOMLDecodeError, RecursionError):
                if is_header:
                    table = _path(tomllib.loads(line + "\n"))
                    if table[-1] == 0:  # One more table of an array.
                        entries[table] += 1
                        table = (*table[:-1], entries[table] - 1)
                    found.append((number, table))
                elif setting:
                    found.append((number, table + _path(tomllib.loads(setting[0] + "0"))))
        return found


def describe_fault(model: type[BaseModel], fault: Any) -> str:
    """Put one of pydantic's faults in a user's words."""
    dotted = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        known = _keys_at(model.model_json_schema(), fault["loc"][:-1])
        return f"Unknown key {dotted!r}.{suggest(str(fault['loc'][-1]), known)}"
    if fault["type"] == "missing":
        return f"The key {dotted!r} is required."
    message = fault["msg"].removeprefix("Value error, ").replace("tuple", "list")
    return f"{dotted} = {_SHORT.repr(fault['input'])}: {message}." if dotted else f"{message}."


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


def _shared(a: Key, b: Key) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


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
