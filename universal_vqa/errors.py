"""The one exception that users are meant to see."""

import importlib.util
from collections.abc import Mapping, Sequence


class UserError(Exception):
    """Bad input or usage. The message names the cause and the next step; no traceback is shown."""


def choose[Value](options: Mapping[str, Value], name: str, what: str) -> Value:
    if name not in options:
        raise UserError(f"There is no {what} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


def first_few(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def require_extra(extra: str, module: str, purpose: str) -> None:
    if not importlib.util.find_spec(module):
        raise UserError(
            f'{purpose} needs the extra `{extra}`. In a clone: pip install ".[{extra}]"'
        )
