"""The one exception that users are meant to see."""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")


class UserError(Exception):
    """Bad input or usage. The message names the cause and the next step; no traceback is shown."""


def choose(options: Mapping[str, Value], name: str, what: str) -> Value:
    if name not in options:
        raise UserError(f"There is no {what} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]
