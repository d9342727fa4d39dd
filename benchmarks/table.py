"""Every benchmark in one command, on whichever device JAX finds.

    python benchmarks/table.py runs/speed --peer TORCH_PYTHON PEER.py --vqa2 SAMPLE --captions FILE

Each finished job adds its rows to FOLDER/rows.jsonl, and a job that is already there for this
device is skipped, so the same command resumes. It ends by printing the rows as Markdown.
"""

import argparse
import fnmatch
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.command import device_kind, measure_program
from benchmarks.markdown import Row, tables
from universal_vqa.cli.process import LARGE_BLOCK

MODELS = ("ramen", "updn", "ban", "qcg", "mac", "rn", "encoder")
CELLS = [*itertools.product(MODELS, ("clevr", "vqa2"))]
PRETRAINING = [("updn", "captions"), ("encoder", "captions")]
PEER_MODES = ("eager", "graph", "compiled")
# The heap that `uvqa train` sets up for itself. Without it, page faults can halve the peer's speed.
TUNABLES = "hugetlb=1", f"mmap_threshold={LARGE_BLOCK}", f"trim_threshold={1 << 40}"
SAME_HEAP = ["env", "GLIBC_TUNABLES=" + ":".join(f"glibc.malloc.{each}" for each in TUNABLES)]
Job = tuple[str, list[str]]  # a name, and a command that prints JSON lines


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *map(str, arguments)]


def model_jobs(batch: int, data: Path, peer: list[str]) -> Iterator[Job]:
    """The peer runs next to our step, because a shared machine's speed drifts."""
    for model, shape in CELLS + PRETRAINING:
        name = f"{model}/{shape}/{batch}"
        flags = ["--models", model, "--shapes", shape, "--batch", str(batch), "--modes"]
        for mode in PEER_MODES if peer and shape != "captions" else []:
            yield f"{name}/peer-{mode}", [*SAME_HEAP, *peer, *flags, mode]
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
    for size, images in {"small": 500, "large": 6000}.items():
        yield f"import/{size}", script("import_features", "--images", images)
    yield "extract", script("extract")
    if vqa2:
        yield "score", script("score", vqa2)
    if captions:
        for size, copies in {"small": 1, "large": 4}.items():
            yield f"synthesize/{size}", script("synthesize", captions, "--copies", copies)


def read_rows(path: Path, device: str) -> list[Row]:
    rows = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return [row for row in rows if row["device"] == device]


def run_missing(jobs: dict[str, list[str]], path: Path, device: str) -> list[str]:
    """Returns the jobs that failed, as one that runs out of memory does. The rest still run."""
    done, failed = {row["job"] for row in read_rows(path, device)}, []
    for name, command in jobs.items():
        if name in done:
            continue
        print(name, file=sys.stderr, flush=True)
        try:
            cost = measure_program(command)
        except subprocess.CalledProcessError:
            failed.append(name)
            continue
        rows = [json.loads(line) for line in cost.printed.splitlines() if line.startswith("{")]
        added: Row = {"job": name, "device": device}
        if "/peer-" in name:  # our own scripts report their memory
            added["peak_mb"] = cost.peak_mb
        with path.open("a") as file:
            file.writelines(json.dumps(row | added) + "\n" for row in rows)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="for the rows and random data")
    add = parser.add_argument
    add("--only", nargs="+", default=["*"], help="jobs in this order, such as help 'mac/*/64/*'")
    add("--batches", nargs="+", type=int, default=[64, 512])
    add("--peer", nargs=2, metavar=("PYTHON", "SCRIPT"), help="with train.py's flags and lines")
    add("--vqa2", type=Path, help="some of VQAv2's questions and annotations")
    add("--captions", type=Path, help="a file of captions, for synthesize")
    arguments = parser.parse_args()
    data, path, device = arguments.folder / "data", arguments.folder / "rows.jsonl", device_kind()
    first, *later = (model_jobs(size, data, arguments.peer) for size in arguments.batches)
    commands = command_jobs(data, arguments.vqa2, arguments.captions)
    every = dict(itertools.chain(first, commands, *later))
    jobs: dict[str, list[str]] = {}
    for pattern in arguments.only:
        if not (names := fnmatch.filter(every, pattern)):
            parser.error(f"--only {pattern} matches none of: {' '.join(every)}")
        jobs |= {name: every[name] for name in names}
    data.mkdir(parents=True, exist_ok=True)
    failed = run_missing(jobs, path, device)
    print(tables(read_rows(path, device)))
    if failed:
        sys.exit(f"These failed, and the same command tries them again: {' '.join(failed)}")


if __name__ == "__main__":
    main()
