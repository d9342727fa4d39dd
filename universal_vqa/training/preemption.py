"""Requests to save or stop, from signals and the clock, on which all processes agree."""

import signal
import threading
import time
from typing import Any, NamedTuple

import jax

from universal_vqa.parallel import distributed

SIGNALS = (signal.SIGINT, signal.SIGTERM)
SECONDS_BETWEEN = 1.0


class Request(NamedTuple):
    save: bool = False
    stop: int = 0  # the signal's number


class Preemption:
    def __init__(self, save_minutes: float):
        self._interval, self._signal = 60 * save_minutes, 0
        self._handlers: dict[int, Any] = {}
        self._steps, self._steps_between, self._talked = 0, 1, time.monotonic()
        self.saved()

    def __enter__(self) -> Preemption:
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

    def poll(self, now: bool = False) -> Request:
        """Call it after every step. Several processes must talk to agree, which makes each wait for
        its devices. So unless it must be `now`, they settle on a step about a second ahead."""
        clock = time.monotonic()
        mine = Request(clock >= self._due, self._signal)
        if jax.process_count() == 1:
            return mine
        self._steps += 1
        if self._steps < self._steps_between and not now:
            return Request()
        pace = self._steps * SECONDS_BETWEEN / (clock - self._talked)
        requests = distributed.gather(*mine, int(min(pace, 2 * self._steps_between)))
        self._steps, self._talked = 0, time.monotonic()
        self._steps_between = max(1, int(requests[:, 2].min()))
        return Request(bool(requests[:, 0].any()), int(requests[:, 1].max()))
