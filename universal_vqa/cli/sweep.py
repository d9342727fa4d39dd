"""`uvqa sweep`."""

import argparse
import contextlib
import shlex
import sys
from pathlib import Path

from universal_vqa import plugins
from universal_vqa.cli import flags, process
from universal_vqa.errors import UserError, choose

SEEDS, DEMO_SEEDS = 3, 2


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="comparison, ramen or clevr, from the first paper; zero_shot, sources, levels, tasks "
        "or samples, from the second. Add :demo, :narrow or :small for a CPU",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="runs and report")
    parser.add_argument(
        "--seeds", type=int, metavar="N", help=f"default: {SEEDS}; {DEMO_SEEDS} in a demo"
    )
    parser.add_argument(
        "--datasets", type=flags.names, default=(), help="only these, with commas between"
    )
    parser.add_argument(
        "--models", type=flags.names, default=(), help="in the place of the table's"
    )
    parser.add_argument(
        "--features", default="", metavar="KIND", help="default: nearest the paper's"
    )
    parser.add_argument("--list", action="store_true", help="print the unfinished runs' commands")
    flags.add_data_dir(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "--config.KEY=VALUE changes a value in every run that has that key."


def run(arguments: argparse.Namespace) -> None:
    from data_prep.features import check_kind
    from data_prep.illustrations import Illustrations
    from data_prep.sweep_demo import sweep_data
    from universal_vqa.config import SIZES
    from universal_vqa.data.catalog import data_root
    from universal_vqa.reporting.report import check_folder, write_report
    from universal_vqa.sweeps.jobs import plan
    from universal_vqa.sweeps.running import is_finished, run_jobs
    from universal_vqa.sweeps.scope import Scope
    from universal_vqa.sweeps.tables import TABLES

    (table, _, size), out = arguments.table.partition(":"), arguments.out
    root, datasets, seeds = data_root(arguments.data_dir), arguments.datasets, arguments.seeds
    choose(TABLES, table, "table")
    if size:
        choose(dict.fromkeys(SIZES), size, "size")
    if arguments.features:
        plugins.allow_named(arguments.features)
        check_kind(arguments.features)
    check_folder(out)
    if size == "demo" and not datasets:
        with contextlib.redirect_stdout(sys.stderr):  # `--list` prints commands and nothing else
            datasets = sweep_data(root, table)
    if seeds is None:
        seeds = DEMO_SEEDS if size == "demo" else SEEDS

    scope = Scope(root, datasets, arguments.models, arguments.features)
    jobs = plan(table, size, scope, out, seeds, arguments.overrides)
    notes = [f"Left out of the sweep: {reason}." for reason in scope.passed_over]
    sys.stderr.writelines(f"{note}\n" for note in notes)
    if arguments.list:
        for job in (job for job in jobs if not is_finished(job)):
            print(" && ".join(shlex.join(["uvqa", *command]) for command in job.commands))
        return

    failed = [job.folder.name for job in run_jobs(jobs, out)]
    failure = f"{len(failed)} of {len(jobs)} runs failed: {', '.join(failed)}."
    if len(failed) < len(jobs):
        process.start_jax()  # only now, since an accelerator serves one process
        notes += [failure] if failed else []
        page = write_report([out / "runs"], out, root, illustrate=Illustrations(), notes=notes)
        print(f"Report: {page}")
    if failed:
        raise UserError(f"{failure} See {out / 'logs'}. The same command tries them again.")
