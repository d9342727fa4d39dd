"""When one read or write fails, Orbax prints a traceback for each of the others that were under
way, and then raises the error that we report."""

import logging
import sys
from typing import Any


def silence() -> None:
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _unless_abandoned


def _unless_abandoned(unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
