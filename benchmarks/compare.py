"""Trains the six models and RAMEN's ablations under one budget, and prints a Markdown table.

    python benchmarks/compare.py runs/compare --dataset generated --also clevr_val_sample

Each row is a `uvqa train` of the narrow model and a `uvqa eval`. The same command resumes.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from universal_vqa.data.catalog import data_root, open_dataset
from universal_vqa.models import MODELS
from universal_vqa.training.run_folder import Result, read_results

COMPARED = ("ramen", "updn", "ban", "qcg", "mac", "rn")
ROWS = {model: f"model={model}" for model in COMPARED} | {
    f"ramen_{name}": f"model=ramen,ablation={name}" for name in MODELS["ramen"].recipe.ablations
}


def uvqa(*arguments: str) -> None:
    """Progress goes to stderr, which leaves stdout to the table."""
    command = [sys.executable, "-c", "from universal_vqa.cli import main; main()", *arguments]
    if status := subprocess.run(command, stdout=sys.stderr).returncode:
        raise SystemExit(status)


def train_and_score(row: str, arguments: argparse.Namespace) -> list[Result]:
    """The result on the dataset's own evaluation split, then one for each other dataset."""
    run, names = arguments.out / row, [arguments.dataset, *arguments.also]
    uvqa(
        "train",
        f"--config=configs/benchmark.py:{ROWS[row]},dataset={arguments.dataset},narrow",
        f"--config.epochs={arguments.epochs}",
        f"--config.seed={arguments.seed}",
        f"--workdir={run}",
    )
    for name in arguments.also:
        uvqa("eval", str(run), f"--dataset={name}")
    latest = {result["dataset"]: result for result in read_results(run)}
    return [latest[open_dataset(data_root(None), name).title] for name in names]


def table(rows: dict[str, list[Result]]) -> str:
    first = next(iter(rows.values()))
    types = list(first[0]["by_type"])

    def line(name: str, results: Sequence[Result | None]) -> list[str]:
        by_type = results[0]["by_type"] if results[0] else {}
        scores = [*map(by_type.get, types), *(result and result["score"] for result in results)]
        return [name, *("" if score is None else f"{score:.1f}" for score in scores)]

    heading = ["", *types, *(f"{r['dataset']} ({r['count']:,})" for r in first)]
    lines = [heading, ["---", *["---:"] * (len(heading) - 1)]]
    lines += [line(name, results) for name, results in rows.items()]
    if guess := first[0]["guess"]:
        lines.append(line(f"guessing by {guess['by']}", [result["guess"] for result in first]))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="gets a run folder for each row")
    parser.add_argument("--dataset", default="generated", help="a prepared dataset to train on")
    parser.add_argument("--also", nargs="+", default=[], help="prepared datasets to score as well")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(table({row: train_and_score(row, arguments) for row in arguments.rows}))


if __name__ == "__main__":
    main()
