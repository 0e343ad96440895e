"""Settings and comments as lines of TOML."""

import textwrap
from typing import Any

import tomlkit

from jaccal.codebook.conditions import Match

WIDTH = 96


def key(name: str) -> str:
    """Quote a name, if TOML needs that."""
    return tomlkit.key(name).as_string()


def setting(name: str, value: Any) -> str:
    """Write a key with its value, on several lines if it is a long list."""
    is_lone = name == "asked_if" and len(value) == 1
    written = item(value[0] if is_lone else value)
    if len(written.as_string()) > WIDTH - len(name) and isinstance(written, tomlkit.items.Array):
        lines = [""]
        for own in (f" {item(own).as_string()}," for own in value):
            lines[-1:] = [lines[-1] + own] if len(lines[-1] + own) < WIDTH else [lines[-1], own]
        return "\n".join([f"{name} = [", *(f"   {line}" for line in lines if line), "]"])
    return f"{name} = {written.as_string()}"


def item(value: Any) -> Any:
    """Write a value on one line, whatever it holds."""
    if isinstance(value, Match):
        return item(value.as_data())
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: item(inner) for name, inner in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(item, value))
        return array
    return tomlkit.item(value)


def comment(text: str, width: int = WIDTH) -> list[str]:
    """Write any text as lines of comment."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"# {line}" for line in textwrap.wrap(printable, width)]


def suggested(name: str, value: Any) -> list[str]:
    """Write a setting that is in force only once its `#` is taken off."""
    return [f"# {line}" for line in setting(name, value).split("\n")]
