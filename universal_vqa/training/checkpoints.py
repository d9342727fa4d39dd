"""A run's Orbax checkpoints, each of which describes itself.

checkpoints/last/STEP/   card, weights, progress, optimizer: all that resuming needs
checkpoints/best/STEP/   card, weights, progress
"""

import dataclasses
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from universal_vqa.errors import UserError
from universal_vqa.files import NewerFormatError, check_format, read_json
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
    def __init__(self, workdir: Path, card: Card):
        self._folder, self._card = workdir.resolve() / "checkpoints", {"format": FORMAT} | card
        self._last = self._manager("last", max_to_keep=2)
        # A resumed run can meet a best checkpoint from its future, so these go by score.
        self._best = self._manager("best", max_to_keep=2, best_fn=lambda scores: scores["rank"])

    def _manager(self, name: str, **keeping: Any) -> ocp.CheckpointManager:
        options = ocp.CheckpointManagerOptions(cleanup_tmp_directories=True, **keeping)
        return ocp.CheckpointManager(self._folder / name, options=options)

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        self._best.close()
        self._last.close()

    def save_last(self, state: State, progress: Progress) -> None:
        """Returns once the arrays are copied; a thread writes them."""
        self._best.wait_until_finished()  # `progress` may count on it
        if progress.step not in self._last.all_steps():
            optimizer = ocp.args.StandardSave(_by_path((state.moments, state.gauges)))
            self._save(self._last, state.weights, progress, {}, optimizer=optimizer)

    def save_best(self, weights: Weights, progress: Progress) -> None:
        if progress.step in self._best.all_steps():
            self._best.delete(progress.step)
        self._save(self._best, weights, progress, {"rank": _rank(progress)})

    def _save(
        self, manager: Any, weights: Weights, progress: Progress, metrics: Any, **more: Any
    ) -> None:
        items = ocp.args.Composite(
            card=ocp.args.JsonSave(self._card),
            progress=ocp.args.JsonSave(dataclasses.asdict(progress)),
            weights=ocp.args.StandardSave(_by_path(weights)),
            **more,
        )
        manager.save(progress.step, args=items, metrics=metrics or None, force=True)

    def resume(self, like: State) -> tuple[State, Progress] | None:
        """The newest state that is whole, placed as `like` says."""

        def restore(path: Path) -> tuple[State, Progress]:
            moments, gauges = _restore(path / "optimizer", (like.moments, like.gauges))
            state = State(_restore(path / "weights", like.weights), moments, gauges)
            return state, _read_progress(path)

        candidates = saved_steps(self._folder.parent, "last")
        if not candidates:
            return None
        path, restored = first_whole(candidates, restore)
        with runtime.first_process_first():
            for damaged in candidates[: candidates.index(path)]:
                shutil.rmtree(damaged, ignore_errors=True)
        self._last.reload()
        return restored


def saved_steps(workdir: Path, which: str) -> list[Path]:
    """The `best` or `last` checkpoints, the one to prefer first."""
    folder = workdir.resolve() / "checkpoints" / which
    paths = [path for path in folder.glob("*") if path.name.isdigit()]
    paths.sort(key=lambda path: -int(path.name))
    if which == "best" and len(paths) > 1:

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
            cause = f"{type(error).__name__}: {str(error)[:200]}"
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
    return card


def read_weights(path: Path, like: Weights) -> Weights:
    return _restore(path / "weights", like)


def _read_progress(path: Path) -> Progress:
    return Progress(**read_json(path / "progress" / "metadata"))


def _rank(progress: Progress) -> float:
    """With nothing held out, later is better."""
    return progress.step if progress.best_score is None else progress.best_score


def _by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}


def _restore(path: Path, like: Any) -> Any:
    wanted = _by_path(like)
    with ocp.StandardCheckpointer() as checkpointer:
        stored = checkpointer.restore(path, wanted)
    return jax.tree.unflatten(jax.tree.structure(like), [stored[name] for name in wanted])
