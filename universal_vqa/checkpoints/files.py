"""Finding, checking and reading checkpoints.

checkpoints/last/STEP/   card, weights, progress, optimizer: all that resuming needs
checkpoints/best/STEP/   card, weights, progress
checkpoints/learned      digests of the pictures and questions that the run and its parents took
checkpoints/damaged/     those that failed their checksums, set aside
"""

import gzip
import logging
import textwrap
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import msgspec
import orbax.checkpoint as ocp

from universal_vqa.checkpoints import migration
from universal_vqa.checkpoints.metadata import FORMAT, Progress, RunMetadata
from universal_vqa.data.learned import Learned
from universal_vqa.errors import UserError
from universal_vqa.files import check_format, read_json, replacing, write_json

logger = logging.getLogger(__name__)

CHECKSUMS = "checksums.json"
ITEMS = {
    "best": ["card", "progress", "weights"],
    "last": ["card", "progress", "weights", "optimizer"],
}


def saved_steps(workdir: Path, which: str) -> list[Path]:
    """The `best` or `last` checkpoints, the one to prefer first."""
    folder = workdir.resolve() / "checkpoints" / which
    paths = [path for path in folder.glob("*") if path.name.isdigit()]
    paths.sort(key=lambda path: -int(path.name))

    def rank(path: Path) -> float:  # a damaged one comes first, so that it is reported
        return float("inf") if find_damage(path, ["progress"]) else read_progress(path).rank

    # By score, since a resumed run can meet a checkpoint from its future.
    return sorted(paths, key=rank, reverse=True) if which == "best" else paths


def first_intact(candidates: Sequence[Path], items: Sequence[str]) -> Path:
    """Passes over only those whose damage is proven. Any other failure to read is an error."""
    for path in candidates:
        if not (damage := find_damage(path, items)):
            return path
        if path != candidates[-1]:
            logger.warning(f"{path} is damaged ({damage}). Using the one before.")
    raise UserError(
        f"No checkpoint in {path.parent} can be read ({damage}). Restore the folder from a copy, "
        "or train again in another --workdir."
    )


def find_damage(path: Path, items: Sequence[str]) -> str:
    """What is wrong with those items, if anything. Orbax would take a flipped bit for a weight."""
    for item in items:
        present = {str(file.relative_to(path / item)) for file in (path / item).rglob("*")}
        if not present:
            return f"{item} is missing"
        if CHECKSUMS not in present:  # version 1 did not always write them
            continue
        try:
            checksums = msgspec.json.decode(
                (path / item / CHECKSUMS).read_bytes(), type=dict[str, int]
            )
        except ValueError:
            return f"{item}/{CHECKSUMS} has changed since it was written"
        for name, expected in checksums.items():
            if name not in present or _crc(path / item / name) != expected:
                return f"{item}/{name} has changed since it was written"
    return ""


def write_checksums(item: Path) -> None:
    files = filter(Path.is_file, item.rglob("*"))
    write_json(item / CHECKSUMS, {str(file.relative_to(item)): _crc(file) for file in files})


def read_metadata(path: Path) -> RunMetadata:
    stored = read_json(path / "card" / "metadata")
    check_format(stored["format"], FORMAT, path)
    current = migration.upgrade_metadata(stored) if stored["format"] == 1 else stored
    return msgspec.convert(current, RunMetadata)


def latest_metadata(workdir: Path) -> RunMetadata | None:
    """None for a folder without checkpoints."""
    for which in ("last", "best"):
        if candidates := saved_steps(workdir, which):
            intact = [path for path in candidates if not find_damage(path, ["card"])]
            return read_metadata(first_intact(intact or candidates, ["card"]))
    return None


def write_learned(workdir: Path, learned: Learned) -> None:
    with replacing(workdir / "checkpoints" / "learned") as partial:
        partial.write_bytes(gzip.compress(msgspec.msgpack.encode(learned), 0))  # for its checksum


def read_learned(workdir: Path) -> Learned | None:
    """None if it is absent, as in version 1, or damaged."""
    try:
        stored = gzip.decompress((workdir / "checkpoints" / "learned").read_bytes())
        return msgspec.msgpack.decode(stored, type=Learned)
    except FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError:
        return None


def read_progress(path: Path) -> Progress:
    return msgspec.convert(read_json(path / "progress" / "metadata"), Progress)


def read_arrays(item: Path, like: Any, metadata: RunMetadata) -> Any:
    """A tree of arrays, placed as `like` says."""
    rename = migration.array_name if metadata.format == 1 else str
    wanted = [(rename(name), shape) for name, shape in by_path(like).items()]
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            stored = checkpointer.restore(item, dict(wanted))
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise UserError(
            f"Could not load {item} ({cause_of(error)}). Its files are intact. Check that the disk "
            "can be read, that memory is free and that the model is unchanged, then try again."
        ) from error
    arrays, used = [], set()
    for name, _ in wanted:  # a step consumes its arrays, so none may be there twice
        arrays.append(stored[name].copy() if name in used else stored[name])
        used.add(name)
    return jax.tree.unflatten(jax.tree.structure(like), arrays)


def by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}


def cause_of(error: Exception) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 300)


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            crc = zlib.crc32(piece, crc)
    return crc
