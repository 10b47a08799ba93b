"""The versioned JSON documents in which users keep rules and calibrations."""

import json
import sys
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from fbeta._core.atomic_writes import PathLike, writing

LATEST_VERSION = 3

Schema = TypeVar("Schema", bound=msgspec.Struct)

# The types of fields, for the schemas of rules and of calibrations.
Finite: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Positive: TypeAlias = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
Count: TypeAlias = Annotated[int, Meta(ge=0)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Numbers: TypeAlias = Annotated[tuple[Finite, ...], Meta(min_length=1)]


class RangeEntry(Struct, forbid_unknown_fields=True):
    """The scale of the tuning scores."""

    unit_share: Share
    declared: bool
    sample_size: Annotated[int, Meta(ge=1)]


def make_document(kind: str, fields: Mapping[str, object]) -> dict[str, Any]:
    """Put `fields` under the format's name and version, as JSON's own types."""
    document = {"format": f"fbeta.{kind}", "version": LATEST_VERSION, **fields}
    return dict(json.loads(json.dumps(document, allow_nan=False)))


def write_document(path: PathLike, document: Mapping[str, object]) -> None:
    content = encode_document(document)
    with writing(path) as file:
        file.write(content)


def encode_document(document: Mapping[str, object]) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()


def read_document(path: PathLike) -> object:
    """Read strict JSON, which has no NaN, no infinity and no repeated field."""
    try:
        return json.loads(
            Path(path).read_bytes(),
            parse_constant=_refuse_constant,
            object_pairs_hook=unique_fields,
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None


def open_document(document: object) -> tuple[str, dict[str, Any]]:
    """Return a document's kind and its fields, if this release knows its version."""
    fields = dict(document) if isinstance(document, Mapping) else {}
    name = fields.pop("format", None)
    if not isinstance(name, str) or not name.startswith("fbeta."):
        raise ValueError("it has no 'format' field that names an fbeta file")
    version = fields.pop("version", None)
    if type(version) is not int or not 1 <= version <= LATEST_VERSION:
        raise ValueError(
            f"its 'version' is {version!r}, and this release reads versions 1 to {LATEST_VERSION}; "
            "a file from a later release needs an upgrade of fbeta"
        )
    return name.removeprefix("fbeta."), fields


def check_document(document: dict[str, Any], schema: type[Schema]) -> Schema:
    """Return the document as its schema, with defaults for the fields that it may lack."""
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def require_field(condition: bool, fault: str) -> None:
    """Refuse a document from within its schema, so that msgspec adds the place of the fault."""
    if not condition:
        raise ValueError(fault)


def is_increasing(numbers: tuple[float, ...]) -> bool:
    return all(first < second for first, second in pairwise(numbers))


def _refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated name, where JSON keeps the last. It is an ``object_pairs_hook``."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"the field {name!r} appears twice")
        fields[name] = value
    return fields
