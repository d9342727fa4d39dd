"""`uvqa`: each command parses its flags and makes one call.

A command's module has `declare(parser)` and `run(arguments)`. It imports what it needs inside
`run`, so that `--help` and `score` never wait for JAX.
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from universal_vqa import __version__, plugins
from universal_vqa.cli import flags
from universal_vqa.errors import UserError

COMMANDS = {
    "generate": "make CLEVR-style scenes and questions",
    "synthesize": "turn captions into question-answer pairs, to read or edit",
    "prepare": "turn a dataset's questions into shards",
    "extract": "compute or import region features for a prepared dataset",
    "data": "list, show or delete prepared datasets",
    "train": "train a model, or resume its run",
    "eval": "restore a run, predict and score",
    "compare": "tell whether one run is better than another, beyond chance",
    "score": "score anyone's predictions with a dataset's official metric",
    "ask": "answer questions about a picture",
    "analyze": "compare synthetic questions and answers with human ones",
    "sweep": "train every run of one of the papers' tables, then report",
    "report": "write tables, plots and a web page about runs",
    "serve": "try runs side by side in a browser",
}


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    from universal_vqa.cli import process  # which `--help` need not wait for

    if argv is None and arguments.command == "train":
        process.restart_with_huge_pages()
    try:
        plugins.allow_imports(arguments.imports)
        with process.console():
            _module(arguments.command).run(arguments)
    except BrokenPipeError:  # as after `| head`, which has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="uvqa", description="Visual question answering in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            _module(name).declare(command)
            flags.add_import(command)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown and "overrides" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.overrides = unknown
    return arguments


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{command}")
