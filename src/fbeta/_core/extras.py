"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


class MissingExtraError(ImportError):
    """A feature needs an optional dependency; the message is a one-line hint."""


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module.partition('.')[0]} is needed here: install fbeta's '{extra}' extra, "
            f'with pip install ".[{extra}]" in a clone'
        ) from error
