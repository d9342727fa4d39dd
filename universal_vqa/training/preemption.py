"""Requests to save or stop, from signals and the clock, on which all processes agree."""

import signal
import threading
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Request(NamedTuple):
    save: bool = False
    stop: int = 0  # the signal's number


class Preemption:
    def __init__(self, save_minutes: float):
        self._interval, self._signal = 60 * save_minutes, 0
        self._handlers: dict[int, Any] = {}
        self.saved()

    def __enter__(self) -> "Preemption":
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self._signal = number

    def saved(self) -> None:
        self._due = time.monotonic() + self._interval

    def poll(self, in_step: bool) -> Request:
        """Several processes must talk to agree, so they do only when they are `in_step` anyway."""
        mine = Request(time.monotonic() >= self._due, self._signal)
        if jax.process_count() == 1:
            return mine
        if not in_step:
            return Request()
        save, stop = multihost_utils.process_allgather(np.array(mine, np.int32)).max(0).tolist()
        return Request(bool(save), stop)
