"""Other people's models, losses, optimisers, dataset readers and extractors, named as MODULE:NAME.

A name can come from a stored run or dataset, which is data and must not run code. So a module is
imported only once the user has named it: in a config, in a command, or with `--import`.
"""

import importlib
import operator
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from universal_vqa.errors import UserError, choose

_allowed: set[str] = set()


def is_plugin(name: str) -> bool:
    return ":" in name


def allow_imports(modules: Iterable[str] | str) -> None:
    """Lets stored runs and datasets import these modules, for the rest of the process."""
    _allowed.update([modules] if isinstance(modules, str) else modules)


def modules_in(*names: str | None) -> list[str]:
    return [name.partition(":")[0] for name in names if name and is_plugin(name)]


def allow_named(*names: str | None) -> None:
    """For names that the user has given."""
    allow_imports(modules_in(*names))


def find(built_in: Mapping[str, Any], name: str, what: str) -> Any:
    if not is_plugin(name):
        try:
            return choose(built_in, name, what)
        except UserError as error:
            raise UserError(f"{error} Your own is named as MODULE:NAME.") from None
    module, _, attribute = name.partition(":")
    if module not in _allowed:
        raise UserError(
            f"The {what} {name} is code from outside universal_vqa. If you trust it, add "
            f"--import {module}, or in Python call universal_vqa.allow_imports({module!r})."
        )
    imported = _import(module, what)
    try:
        return operator.attrgetter(attribute)(imported)
    except AttributeError:
        raise UserError(f"The module {module} has no {what} {attribute!r}.") from None


def _import(module: str, what: str) -> ModuleType:
    if not all(map(str.isidentifier, module.split("."))):
        raise UserError(f"{module!r} is not the name of a module. For film.py, write film:NAME.")
    sys.path.append(folder := str(Path.cwd()))  # a script such as `uvqa` does not look there
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Could not import {module} for its {what}: {error}, in {folder} or among the "
            "installed packages."
        ) from error
    finally:
        sys.path.remove(folder)
