"""A run's Orbax checkpoints, each of which describes itself.

checkpoints/last/STEP/   card, weights, progress, optimizer: all that resuming needs
checkpoints/best/STEP/   card, weights, progress
"""

import contextlib
import dataclasses
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from universal_vqa.errors import UserError
from universal_vqa.files import (
    NewerFormatError,
    check_checksums,
    check_format,
    read_json,
    write_checksums,
)
from universal_vqa.training import runtime
from universal_vqa.training.step import State
from universal_vqa.training.weights import Weights

FORMAT = 1
Card = dict[str, Any]  # the config, and whatever the task adds


@dataclasses.dataclass
class Progress:
    """The host's part of a run's state."""

    step: int = 0
    best_score: float | None = None
    epochs_since_best: int = 0
    epoch_loss: float | None = None


class Checkpoints:
    """Keeps two of each kind. Orbax writes one under a longer name, and renames it once whole."""

    def __init__(self, workdir: Path, card: Card):
        self._workdir, self._card = workdir.resolve(), {"format": FORMAT} | card
        # A `CheckpointManager` would refuse to open a folder with one damaged checkpoint in it.
        options = ocp.options.AsyncOptions(post_finalization_callback=self._before_renaming)
        self._writer = ocp.AsyncCheckpointer(_handler(), async_options=options)
        with runtime.first_process_first():
            for unfinished in self._unfinished():
                shutil.rmtree(unfinished)

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing():
            self._writer.close()

    def save_last(self, state: State, progress: Progress) -> None:
        optimizer = ocp.args.PyTreeSave(_by_path((state.moments, state.gauges)))
        self._save("last", state.weights, progress, optimizer=optimizer)

    def save_best(self, weights: Weights, progress: Progress) -> None:
        self._save("best", weights, progress)

    def resume(self, like: State) -> tuple[State, Progress] | None:
        """The newest state that is whole, placed as `like` says."""

        def restore(path: Path) -> tuple[State, Progress]:
            read_card(path)
            moments, gauges = _restore(path / "optimizer", (like.moments, like.gauges))
            return State(read_weights(path, like.weights), moments, gauges), _read_progress(path)

        if not (candidates := saved_steps(self._workdir, "last")):
            return None
        path, restored = first_whole(candidates, restore)
        with runtime.first_process_first():
            for damaged in candidates[: candidates.index(path)]:
                shutil.rmtree(damaged, ignore_errors=True)
        return restored

    def _save(self, which: str, weights: Weights, progress: Progress, **more: Any) -> None:
        """Returns once the save before is whole and the arrays are copied; a thread writes them."""
        items = ocp.args.Composite(
            card=ocp.args.JsonSave(self._card),
            progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
            weights=ocp.args.PyTreeSave(_by_path(weights)),
            **more,
        )
        path = self._workdir / "checkpoints" / which / str(progress.step)
        with self._writing():
            self._writer.save(path, args=items, force=True)

    def _before_renaming(self) -> None:
        (new,) = self._unfinished()
        for item in filter(Path.is_dir, new.iterdir()):
            write_checksums(item)
        for old in saved_steps(self._workdir, new.parent.name)[1:]:
            shutil.rmtree(old.rename(old.with_suffix(".old")))

    def _unfinished(self) -> list[Path]:
        return list(self._workdir.glob("checkpoints/*/[0-9]*.*"))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore raises the second
            raise UserError(
                f"Could not save a checkpoint in {self._workdir} ({_cause(error)}). Is the disk "
                "full? Earlier checkpoints are intact, and the same command resumes the run."
            ) from error


def saved_steps(workdir: Path, which: str) -> list[Path]:
    """The `best` or `last` checkpoints, the one to prefer first."""
    folder = workdir.resolve() / "checkpoints" / which
    paths = [path for path in folder.glob("*") if path.name.isdigit()]
    paths.sort(key=lambda path: -int(path.name))
    if which == "best" and len(paths) > 1:  # by score: a resumed run can meet one from its future

        def rank(path: Path) -> float:
            try:
                return _rank(_read_progress(path))
            except (OSError, UserError):
                return float("inf")  # tried first, so that the damage is reported

        paths.sort(key=rank, reverse=True)
    return paths


def first_whole(candidates: list[Path], read: Callable[[Path], Any]) -> tuple[Path, Any]:
    for path in candidates:
        try:
            return path, read(path)
        except NewerFormatError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds
            cause = _cause(error)
            if path == candidates[-1]:
                raise UserError(
                    f"No checkpoint in {path.parent} can be read ({cause}). Restore the folder "
                    "from a copy, or train again in another --workdir."
                ) from error
            print(f"{path} is damaged ({cause}). Using the one before.", file=sys.stderr)
    raise AssertionError("no candidates")


def read_card(path: Path) -> Card:
    card = read_json(path / "card" / "metadata")
    check_format(card["format"], FORMAT, path)
    check_checksums(path / "card")
    return card


def read_weights(path: Path, like: Weights) -> Weights:
    return _restore(path / "weights", like)


def _handler() -> ocp.CompositeCheckpointHandler:
    """Takes each array whole from the first device. By default every device would give a slice,
    and Orbax would compile a program for each slice of each shape."""
    whole = ocp.type_handlers.ArrayHandler(use_replica_parallel=False)
    types = ocp.type_handlers.create_type_handler_registry((jax.Array, whole))
    arrays = ocp.PyTreeCheckpointHandler(type_handler_registry=types)
    items = ocp.handlers.create_default_handler_registry(weights=arrays, optimizer=arrays)
    return ocp.CompositeCheckpointHandler(handler_registry=items)


def _read_progress(path: Path) -> Progress:
    check_checksums(path / "progress")
    return Progress(**read_json(path / "progress" / "metadata"))


def _cause(error: Exception) -> str:
    return textwrap.shorten(str(error) or type(error).__name__, 300)


def _rank(progress: Progress) -> float:
    """With nothing held out, later is better."""
    return progress.step if progress.best_score is None else progress.best_score


def _by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}


def _restore(path: Path, like: Any) -> Any:
    check_checksums(path)  # Orbax would take a flipped bit for a weight
    wanted = _by_path(like)
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.restore(path, wanted)
    return jax.tree.unflatten(jax.tree.structure(like), [stored[name] for name in wanted])
