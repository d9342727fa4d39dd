"""Running a sweep's jobs. Each has a process of its own, so that a crash ends only that one."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import read_results
from universal_vqa.files import read_json, sole_writer, write_json
from universal_vqa.sweeps.jobs import Job
from universal_vqa.training.preemption import SIGNALS

FINISHED = ".finished.json"  # results.json cannot tell: it grows split by split, or never exists
LAST_LINES = 6
UVQA = [sys.executable, "-Pu", "-m", "universal_vqa"]
# Its input ends without a line only if the sweep was killed. The run then saves and stops.
WATCHDOG = ["sh", "-c", 'read -r line || kill "$0"']


def is_finished(job: Job) -> bool:
    return (job.folder / FINISHED).exists() and read_json(job.folder / FINISHED) == job.inputs


def run_jobs(jobs: Sequence[Job], out: Path) -> list[Job]:
    """Skips those that are finished, and returns those that failed."""
    if os.environ.get("UVQA_DISTRIBUTED"):
        raise UserError("A sweep runs on one host. For several, run the commands from --list.")
    failed: list[Job] = []
    with sole_writer(logs := out / "logs"):
        print(f"{len(jobs)} runs, {sum(map(is_finished, jobs))} finished. Their output: {logs}")
        for number, job in enumerate(jobs, 1):
            if is_finished(job):
                continue
            print(f"[{number}/{len(jobs)}] {job.folder.name}: ", end="", flush=True)
            start = time.monotonic()
            if job.parent in [other.folder for other in failed]:
                problem = "the run that it starts from failed"
            else:
                problem = _run(job, logs / f"{job.folder.name}.log")
            if problem:
                failed.append(job)
                print(f"FAILED: {problem}", flush=True)
            else:
                write_json(job.folder / FINISHED, job.inputs)
                print(
                    f"{_scores(job)} ({tqdm.format_interval(time.monotonic() - start)})", flush=True
                )
    return failed


def _run(job: Job, log: Path) -> str:
    """What went wrong, if anything."""
    for command in job.commands:
        with log.open("ab+") as file:
            start = file.tell()
            if status := _call(command, file):
                file.seek(start)
                lines = file.read().decode(errors="replace").splitlines()[-LAST_LINES:]
                # A process that the system kills for its memory leaves no word of its own.
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                return f"{cause}. {log} ends:\n" + textwrap.indent("\n".join(lines), "    ")
    return ""


def _call(command: Sequence[str], log: BinaryIO) -> int:
    """A signal to stop is passed on, so that the run can save before the sweep ends."""
    stops = []
    with contextlib.ExitStack() as stack:
        process = subprocess.Popen([*UVQA, *command], stdout=log, stderr=log)
        watchdog = subprocess.Popen(
            [*WATCHDOG, str(process.pid)], stdin=subprocess.PIPE, start_new_session=True
        )

        def pass_on(number: int, _: object) -> None:
            stops.append(number)
            process.send_signal(number)

        for number in SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, pass_on))
        process.wait()
        watchdog.communicate(b"\n")
    if stops:
        print("stopped. The same command resumes the sweep.")
        raise SystemExit(128 + stops[0])
    return process.returncode


def _scores(job: Job) -> str:
    latest = {f"{r.dataset}/{r.split}": r.score for r in read_results(job.folder)}
    return ", ".join(f"{score:.2f} on {name}" for name, score in latest.items()) or "no score"
