"""Finds the user's code by the name that a setting or a command gives."""

import functools
import importlib
from types import ModuleType
from typing import Any


class BrokenPath(ValueError):
    """A module or `module:name` cannot be found. The message says which part of it is wrong."""


def load(path: str) -> Any:
    """The object that `module:name` names. An error that the module raises as it is imported passes through."""
    module_name, _, name = (part.strip() for part in path.partition(":"))
    if not module_name or not all(part.isidentifier() for part in name.split(".")):
        raise BrokenPath(f"'{path}' must have the form module:name, such as billing.codecs:converter.")
    try:
        module = load_module(module_name)
    except BrokenPath as error:
        raise BrokenPath(f"'{path}' cannot be loaded. {error}") from None
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise BrokenPath(f"'{path}' cannot be loaded. Module {module_name} has no '{name}'.") from None


def load_module(name: str) -> ModuleType:
    if not all(name.split(".")) or "/" in name or "\\" in name:
        raise BrokenPath(f"'{name}' is not a module's name, such as billing.agents.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        # A missing import inside the user's module needs its traceback.
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        hint = " Leave out the .py." if name.endswith(".py") else ""
        raise BrokenPath(f"There is no module named {name} on Python's path.{hint}") from None
