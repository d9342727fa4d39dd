"""Every benchmark in one command, on whichever device JAX finds.

    python benchmarks/table.py runs/speed --peer "TORCH_ENV/bin/python peer.py" --vqa2 SAMPLE

Each finished job adds its rows to FOLDER/rows.jsonl, and a job that is already there for this
device is skipped, so the same command resumes. It ends by printing the rows as Markdown.
"""

import argparse
import fnmatch
import itertools
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import device_kind
from benchmarks.markdown import Row, tables

MODELS = ("ramen", "updn", "ban", "qcg", "mac", "rn", "encoder")
CELLS = [*itertools.product(MODELS, ("clevr", "vqa2"))]
PRETRAINING = [("updn", "captions"), ("encoder", "captions")]
Job = tuple[str, list[str]]  # a name, and a command that prints JSON lines


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *map(str, arguments)]


def model_jobs(batch: int, data: Path, peer: str, device: str) -> Iterator[Job]:
    """The peer runs next to our step, because a shared machine's speed drifts."""
    peer_modes = ["eager"] if device == "cpu" else ["eager", "graph", "compiled"]
    for model, shape in CELLS + PRETRAINING:
        name = f"{model}/{shape}/{batch}"
        flags = ["--models", model, "--shapes", shape, "--batch", str(batch), "--modes"]
        for mode in peer_modes if peer and shape != "captions" else []:
            yield f"{name}/peer-{mode}", [*shlex.split(peer), *flags, mode]
        for mode in ("step", "resident", "streaming", "inference"):
            yield f"{name}/{mode}", script("train", *flags, mode, "--data_dir", data)


def command_jobs(data: Path, vqa2: Path | None, captions: Path | None) -> Iterator[Job]:
    yield "help", script("start", "help")
    for model in MODELS:
        yield f"first-step/{model}", script("start", model, "--data_dir", data)
    yield "ask", script("ask")
    for size, share in {"small": 0.05, "full": 1}.items():
        yield f"generate/{size}", script("prepare", "generated", "--shares", share)
        if vqa2:
            yield f"prepare/{size}", script("prepare", "vqa2", vqa2, "--shares", share)
    yield "import", script("import_features", "--images", 6000)
    yield "extract", script("extract")
    if vqa2:
        yield "score", script("score", vqa2)
    if captions:
        yield "synthesize", script("synthesize", captions)


def read_rows(path: Path, device: str) -> list[Row]:
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [row for row in rows if row["device"] == device]


def run_missing(jobs: list[Job], path: Path, device: str) -> list[str]:
    """Returns the jobs that failed, as one that runs out of memory does. The rest still run."""
    done, failed = {row["job"] for row in read_rows(path, device)}, []
    for name, command in jobs:
        if name in done:
            continue
        print(name, file=sys.stderr, flush=True)
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        if result.returncode or not rows:
            failed.append(name)
            continue
        with path.open("a") as file:
            file.writelines(
                json.dumps(row | {"job": name, "device": device}) + "\n" for row in rows
            )
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="for the rows and random data")
    parser.add_argument("--only", nargs="+", default=["*"], help="jobs, such as 'mac/*/64/*'")
    parser.add_argument("--peer", default="", help="a command with the flags and lines of train.py")
    parser.add_argument("--vqa2", type=Path, help="some of VQAv2's questions and annotations")
    parser.add_argument("--captions", type=Path, help="a file of captions, for synthesize")
    arguments = parser.parse_args()
    data, path, device = arguments.folder / "data", arguments.folder / "rows.jsonl", device_kind()
    every = [
        *model_jobs(64, data, arguments.peer, device),
        *command_jobs(data, arguments.vqa2, arguments.captions),
        *model_jobs(512, data, arguments.peer, device),
    ]
    jobs = [job for job in every if any(fnmatch.fnmatch(job[0], each) for each in arguments.only)]
    if not jobs:
        parser.error(f"--only matches none of: {' '.join(name for name, _ in every)}")
    data.mkdir(parents=True, exist_ok=True)
    failed = run_missing(jobs, path, device)
    print(tables(read_rows(path, device)))
    if failed:
        sys.exit(f"These failed, and the same command tries them again: {' '.join(failed)}")


if __name__ == "__main__":
    main()
