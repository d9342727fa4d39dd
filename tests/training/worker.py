"""Runs commands in turn in one process, so that each layout of devices imports JAX only once.

python -m tests.training.worker JOBS.json REPORT.json
"""

import contextlib
import gc
import io
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import jax

from universal_vqa import cli
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.files import read_json, write_json
from universal_vqa.training.monitor import Monitor


def spying(owner, method, spy):
    real = getattr(owner, method)

    def both(*arguments):
        spy(*arguments)
        return real(*arguments)

    return mock.patch.object(owner, method, both)


def run(arguments, terminated=False):
    """What the command printed, its status, and the records that it read from feature stores.

    If `terminated`, the last process gets a SIGTERM as the second epoch begins.
    """
    read, status, printed = [], 0, io.StringIO()

    def terminate(_, step, metrics):
        if terminated and step and not metrics and jax.process_index() == jax.process_count() - 1:
            os.kill(os.getpid(), signal.SIGTERM)

    with (
        spying(FeatureStore, "read_into", lambda _, out, places, rows: read.extend(rows.tolist())),
        spying(Monitor, "restart", terminate),
        contextlib.redirect_stdout(printed),
    ):
        try:
            cli.main(arguments)
        except SystemExit as ending:
            status = ending.code
    return {"printed": printed.getvalue(), "status": status, "read": read}


if __name__ == "__main__":
    gc.disable()  # tracing makes so many objects that collecting takes much of the time
    jobs, report = map(Path, sys.argv[1:])
    write_json(report, {name: run(**job) for name, job in read_json(jobs).items()})
