"""Saving and resuming a run. Orbax's managers keep the two last and the two best checkpoints."""

import contextlib
import itertools
import operator
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import msgspec
import orbax.checkpoint as ocp

from universal_vqa.checkpoints import files
from universal_vqa.checkpoints.metadata import Progress, RunMetadata
from universal_vqa.errors import UserError
from universal_vqa.layers.state import Weights
from universal_vqa.parallel import distributed

KEPT = 2
REPLACED = "replaced"


class Checkpoints:
    def __init__(self, workdir: Path, metadata: RunMetadata):
        card = msgspec.structs.replace(metadata, learned=None)
        self._workdir, self._metadata = workdir.resolve(), msgspec.to_builtins(card)
        # One process decides what is damaged, so that all resume from the same step.
        with distributed.first_process_first():
            if distributed.is_first_process():
                self._set_aside_damaged()
                # What a resumed run has on disk includes its parents', which may be gone.
                is_kept = files.saved_steps(workdir, "last") and files.read_learned(workdir)
                if metadata.learned and not is_kept:
                    with self._writing():
                        files.write_learned(workdir, metadata.learned)
        self._managers = {
            "last": self._open("last"),
            "best": self._open(
                "best", best_fn=operator.itemgetter("rank"), keep_checkpoints_without_metrics=False
            ),
        }

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing():
            for manager in self._managers.values():
                manager.close()
            self._delete_replaced()

    def save_last(self, weights: Weights, optimizer: Any, progress: Progress) -> None:
        self._save(
            "last", weights, progress, optimizer=ocp.args.PyTreeSave(files.by_path(optimizer))
        )

    def save_best(self, weights: Weights, progress: Progress) -> None:
        self._save("best", weights, progress)

    def resume(self, weights: Weights, optimizer: Any) -> tuple[Weights, Any, Progress] | None:
        """The newest state, placed as those shapes say."""
        if (step := self._managers["last"].latest_step()) is None:
            return None
        path = self._workdir / "checkpoints" / "last" / str(step)
        metadata = files.read_metadata(path)
        weights = files.read_arrays(path / "weights", weights, metadata)
        optimizer = files.read_arrays(path / "optimizer", optimizer, metadata)
        return weights, optimizer, files.read_progress(path)

    def _open(self, which: str, **choice: Any) -> ocp.CheckpointManager:
        folder = self._workdir / "checkpoints" / which

        def before_renaming() -> None:
            for item in filter(Path.is_dir, folder.glob("[0-9]*.*/*")):
                files.write_checksums(item)

        options = ocp.CheckpointManagerOptions(
            max_to_keep=KEPT,
            cleanup_tmp_directories=True,
            todelete_subdir=REPLACED,
            async_options=ocp.options.AsyncOptions(post_finalization_callback=before_renaming),
            multiprocessing_options=ocp.options.MultiprocessingOptions(
                barrier_sync_key_prefix=which
            ),
            **choice,
        )
        with self._writing():
            return ocp.CheckpointManager(folder, options=options, handler_registry=_handlers())

    def _save(self, which: str, weights: Weights, progress: Progress, **more: Any) -> None:
        """Returns once earlier saves are whole and the arrays are copied; a thread writes them."""
        items = ocp.args.Composite(
            card=ocp.args.JsonSave(self._metadata),
            progress=ocp.args.JsonSave(msgspec.to_builtins(progress)),
            weights=ocp.args.PyTreeSave(files.by_path(weights)),
            **more,
        )
        manager, metrics = self._managers[which], {"rank": progress.rank}
        with self._writing():
            for other in self._managers.values():  # `last` must not name a `best` that is not there
                other.wait_until_finished()
            if progress.step in manager.all_steps():  # a resumed run has come to it again
                manager.delete(progress.step)
            self._delete_replaced()
            manager.save(progress.step, args=items, metrics=metrics, force=True)

    def _delete_replaced(self) -> None:
        """Empties each file first, since on Google Drive it would fill the trash, and the quota."""
        if distributed.is_first_process():
            for folder in self._workdir.glob(f"checkpoints/*/{REPLACED}"):
                for file in filter(Path.is_file, folder.rglob("*")):
                    if file.lstat().st_nlink == 1 and not file.is_symlink():  # no copy shares it
                        file.write_bytes(b"")
                shutil.rmtree(folder)

    def _set_aside_damaged(self) -> None:
        """A manager refuses a folder with a damaged checkpoint in it."""
        for which, items in files.ITEMS.items():
            candidates = files.saved_steps(self._workdir, which)
            if which == "last" and candidates:
                files.first_intact(candidates, items)  # or an error, before anything moves
            for path in candidates:
                if files.find_damage(path, items):
                    (folder := self._workdir / "checkpoints" / "damaged").mkdir(exist_ok=True)
                    names = (folder / f"{which}-{path.name}-{n}" for n in itertools.count(1))
                    path.rename(next(name for name in names if not name.exists()))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore raises the second
            raise UserError(
                f"Could not save a checkpoint in {self._workdir} ({files.cause_of(error)}). Is the "
                "disk full? On gcsfuse, folders can be renamed only in a hierarchical bucket or "
                "with --rename-dir-limit. Earlier checkpoints are intact, and the same command "
                "resumes the run."
            ) from error


def _handlers() -> ocp.handlers.CheckpointHandlerRegistry:
    """Takes each array whole from the first device. By default every device would give a slice,
    and Orbax would compile a program for each slice of each shape."""
    whole = ocp.type_handlers.ArrayHandler(use_replica_parallel=False)
    types = ocp.type_handlers.create_type_handler_registry((jax.Array, whole))
    arrays, text = (
        ocp.PyTreeCheckpointHandler(type_handler_registry=types),
        ocp.JsonCheckpointHandler(),
    )
    return ocp.handlers.create_default_handler_registry(
        weights=arrays, optimizer=arrays, card=text, progress=text
    )
