"""What all settings and codebooks share: no unknown keys, and lenient values."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from jaccal.places.addresses import Place, place

LARGEST = 10**15  # Of any count. It is more than any table has, and leaves room in 64 bits.


def listed(value: Any) -> Any:
    """Take a lone value for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _spelt(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Count = Annotated[int, Field(ge=1, le=LARGEST)]
Rows = Annotated[int, Field(ge=0, le=LARGEST)]
Share = Annotated[float, Field(ge=0, le=1)]
Texts = Annotated[tuple[Annotated[str, BeforeValidator(_spelt)], ...], BeforeValidator(listed)]


def _place(value: Any) -> Place:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("Give a path or an address, as text")
    return place(value)


Location = Annotated[
    Place,
    PlainValidator(_place, json_schema_input_type=str),
    PlainSerializer(str, str, when_used="json"),
]


class Strict(BaseModel):
    """Settings that refuse unknown keys, and take a bare number for its text."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


def overlaid(base: Any, top: Any) -> Any:
    """Return settings with the keys of `top` that were set, and the rest from `base`."""
    return base.model_copy(update={key: getattr(top, key) for key in top.model_fields_set})
