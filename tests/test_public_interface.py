"""The names, signatures and flags that programs rely on. No released one may go."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer.main

import fbeta
from fbeta._cli import app

PINNED = Path(__file__).with_name("public_interface.txt")


def public_objects(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_objects(value)
        else:
            yield f"{module.__name__}.{name}", value


PUBLIC = [*public_objects(fbeta), *public_objects(fbeta.torch)]


def describe_parameters(name, function):
    """A line a parameter, so that a new keyword adds a line and changes none."""
    yield name
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "*" if parameter.kind is parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.name != "self":
            yield f"{name}({where}: {parameter.name}{default})"


def describe_library():
    for name, value in PUBLIC:
        if dataclasses.is_dataclass(value):  # Results are read, not constructed.
            fields = [field.name for field in dataclasses.fields(value)]
            yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
        elif not getattr(value, "_is_protocol", False):
            yield from describe_parameters(name, value)
        for member, method in inspect.getmembers(value) if inspect.isclass(value) else []:
            if isinstance(method, property) and not member.startswith("_"):
                yield f"{name}.{member}"
            elif inspect.isfunction(method) and is_ours(member, method):
                yield from describe_parameters(f"{name}.{member}", method)


def is_ours(name, method):
    return not name.startswith("_") and method.__module__.startswith("fbeta.")


def describe_commands():
    for name, command in typer.main.get_command(app).commands.items():
        for parameter in command.params:
            default = getattr(parameter.default, "value", parameter.default)
            shown = "" if parameter.required else f" (default {default})"
            yield f"fbeta {name} {' '.join(parameter.opts)}{shown}"


def test_the_interface_is_the_pinned_one():
    found, pinned = (
        {*describe_library(), *describe_commands()},
        set(PINNED.read_text().splitlines()),
    )
    assert pinned - found == set(), "released programs rely on these"
    assert found - pinned == set(), "pin these, if users need them for good"


def test_every_public_name_has_an_example():
    assert [name for name, value in PUBLIC if ">>>" not in value.__doc__] == []


def test_the_manual_lists_every_public_name():
    page = (PINNED.parent.parent / "docs" / "api.rst").read_text(encoding="utf-8")
    listed = re.findall(r"^   ([\w.]+)$", page, re.MULTILINE)
    assert {f"fbeta.{name}" for name in listed} == {name for name, _ in PUBLIC}
