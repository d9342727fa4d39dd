"""Finding runs, and reading what they recorded."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from universal_vqa.checkpoints import published, run_folder
from universal_vqa.checkpoints.files import latest_metadata
from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.config import flatten
from universal_vqa.data.catalog import kind_of
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import Result, read_results

logger = logging.getLogger(__name__)

MODEL_NAMES = {  # in the papers' order
    "updn": "UpDn",
    "qcg": "QCG",
    "ban": "BAN",
    "mac": "MAC",
    "rn": "RN",
    "ramen": "RAMEN",
    "encoder": "Encoder",
    "matcher": "Matcher",
    "blip": "BLIP",
}
ORACLE = (
    "Oracle: the model is told each object's attributes and place, from the scene's annotations, "
    "and sees no pixels. That is easier than looking, so the score cannot stand beside one from "
    "pixels."
)
RAW_INPUTS = ("pixels", "text")  # what the detector and the rewriter take
MARKS = {
    "†": "trained on this split",
    "‡": "questions without features were left out",
    "§": "trained on questions or captions about some of these pictures",
    "¶": "unknown whether it was trained on these pictures",
    "‖": "seen in its training: the pretrained model learned from this collection of pictures",
}


class Questions(NamedTuple):
    """What two scores must share for their difference to mean something."""

    dataset: str
    split: str
    metric: str
    size: int
    generated: bool
    superseded: str  # the fingerprint of a split that has since had other content

    @property
    def heading(self) -> tuple[str, ...]:
        facts = [f"{self.dataset}/{self.split}", *["generated data"] * self.generated]
        facts.append(f"{self.metric.replace('_', ' ')}, n={self.size:,}")
        if self.superseded:
            facts.append(f"earlier content {self.superseded[:8]}")
        return tuple(facts)


class Evaluation(NamedTuple):
    """What scores must share to stand in one column."""

    questions: Questions
    features: str
    trained_on: tuple[str, ...]
    zero_shot: bool

    @property
    def inputs(self) -> tuple[str, ...]:
        facts = [name_features(self.features)]
        if self.trained_on not in [(), (self.questions.dataset,)]:
            origin = "zero-shot from" if self.zero_shot else "trained on"
            facts.append(f"{origin} {' + '.join(self.trained_on)}")
        return tuple(facts)

    @property
    def heading(self) -> tuple[str, ...]:
        name, *facts = self.questions.heading
        return name, *self.inputs, *facts


class Entry(Result):
    """A result, with what places it in a table."""

    superseded: str = ""

    @property
    def evaluation(self) -> Evaluation:
        scored = self.dataset, self.split, self.metric, self.count + self.skipped
        questions = Questions(*scored, self.generated, self.superseded)
        return Evaluation(
            questions, self.features, _datasets(self.train_splits), bool(self.zero_shot)
        )

    @property
    def marks(self) -> str:
        seen = self.zero_shot.captioned_images if self.zero_shot else self.seen_images
        unknown = seen is None and self.features not in RAW_INPUTS
        holds = (self.trained_on_split, self.skipped, seen, unknown)
        holds = (*holds[:2], False, False) if self.trained_on_split else holds  # which says more
        flags = zip(MARKS, (*holds, self.seen_in_pretraining), strict=True)
        return "".join(mark for mark, held in flags if held)


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    config: dict[str, Any]  # by dotted key
    entries: dict[Evaluation, Entry]
    trained_on: tuple[str, ...]  # datasets, under the names that their scores have
    features: str

    @property
    def answers_questions(self) -> bool:
        return self.config.get("model") is not None

    @property
    def model(self) -> str:
        """For a network that answers nothing, its task."""
        if self.config["task"] == published.TASK:
            return Path(self.config["base"]).name
        name = self.config.get("model") or self.config["task"].capitalize()
        return MODEL_NAMES.get(name, name)

    @property
    def seed(self) -> int:
        return self.config["seed"]


def name_features(kind: str) -> str:
    if kind in RAW_INPUTS:
        return kind
    return "scene features (oracle)" if kind_of(kind) == "scene" else f"{kind} features"


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Each path is a run, or a folder with runs at any depth. No run is listed twice."""
    found = {Path(path): list(_run_folders(Path(path), set())) for path in paths}
    for path in (path for path, folders in found.items() if not folders):
        if not path.exists() or not any(found.values()):
            raise UserError(f"{path} is not a run and holds none. Give a training run's --workdir.")
        logger.warning(f"Passing over {path}, which holds no run.")  # as `runs/*` gives
    unique = {folder.resolve(): folder for folders in found.values() for folder in folders}
    return [read_run(folder) for folder in unique.values()]


def read_run(folder: Path) -> Run:
    entries = msgspec.convert(msgspec.to_builtins(read_results(folder)), list[Entry])
    if entries:
        splits, features = entries[0].train_splits, entries[0].features
    else:  # it is unfinished, or its split has no answers
        metadata = stored_metadata(folder)
        splits, spec = metadata.train_splits, metadata.model or metadata.blip
        features = spec.extractor.kind if spec else read_config(folder).get("features", "")
    newest = {entry.evaluation: entry.fingerprint for entry in entries}
    for entry in entries:
        entry.superseded = (
            "" if newest[entry.evaluation] == entry.fingerprint else entry.fingerprint
        )
    # The best checkpoint's latest score counts: the highest would choose on this split.
    ordered = sorted(entries, key=lambda entry: entry.checkpoint == "best")
    latest = {entry.evaluation: entry for entry in ordered}
    return Run(folder, read_config(folder), latest, _datasets(splits), features)


def stored_metadata(folder: Path) -> RunMetadata:
    """Empty if the checkpoints are gone or damaged, since tables need none."""
    with contextlib.suppress(UserError, OSError):
        return latest_metadata(folder) or RunMetadata()
    return RunMetadata()


def read_config(folder: Path) -> dict[str, Any]:
    """By dotted key. Empty for a folder that is not a run."""
    return flatten(run_folder.read_config(folder) or published.published_config(folder))


def _run_folders(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if not visited and published.published_config(folder):  # its scores, if it has any
        scores = published.scores_folder(folder)
        yield scores if published.names_same_model(scores, folder) else folder
        return
    if not folder.is_dir() or folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    if run_folder.read_config(folder):
        yield folder
        return
    for child in sorted(folder.glob("[!.]*/")):
        yield from _run_folders(child, visited)


def _datasets(splits: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(split.partition("/")[0] for split in splits))
