"""Where prepared data lives, and what is known about each dataset.

questions/NAME/dataset.json       its metadata, written last: it names the folder that is complete
questions/NAME/FINGERPRINT/       a TFDS dataset
features/COLLECTION/KIND/         a feature store, shared by all datasets on those images
features/COLLECTION/KIND@LABEL/   a further store of that kind, made with other settings
"""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import platformdirs

from universal_vqa.errors import UserError
from universal_vqa.files import check_format, local_path, read_json, write_json

FORMAT = 2  # version 1 lacks `other_marks` and `origin`
OWN_COLLECTION = "pictures-"  # how the name of a collection of users' pictures begins


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How a dataset is used, unless a config says otherwise."""

    metric: str
    train_splits: Sequence[str] = ("train",)
    eval_splits: Sequence[str] = ("val",)
    max_tokens: int = 14
    spatial_grid: bool = False  # whether features from pixels take it
    answer_splits: Sequence[str] = ()  # in which answers are counted; by default those trained on
    min_answer_count: int = 1
    max_answers: int | None = None
    guess_by: str | None = None  # the question type whose commonest answer is the blind baseline
    numbers: str = ""  # "digits" or "words", if its answers spell numbers in one way
    results_form: str = ""  # "vqa" or "gqa": the form that its official scorer reads
    submission_splits: Sequence[str] = ()  # scored by a server, which wants all of the first


@dataclasses.dataclass(frozen=True)
class Dataset:
    root: Path  # the data folder; not stored, so that the folder can move
    name: str
    kind: str  # the reader that prepared it
    source: str  # where its pictures and scenes are looked for
    collection: str
    generated: bool
    fingerprint: str  # of all its records
    protocol: Protocol
    splits: Mapping[str, int]  # questions in each
    split_marks: Mapping[str, str]  # fingerprints, by which a split is known under any name
    labelled: Sequence[str]  # the splits with answers
    guesses: Mapping[str, str]  # see `Protocol.guess_by`
    official: Mapping[str, int] = dataclasses.field(default_factory=dict)  # the release's `splits`
    # What each split's content was called with other row numbers, file names or folders.
    other_marks: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    origin: str = ""  # the file or folder that it was prepared from

    @property
    def title(self) -> str:
        return title_of(self.name, self.generated)

    @property
    def folder(self) -> Path:
        return question_folder(self.root, self.name) / self.fingerprint

    @property
    def has_own_pictures(self) -> bool:
        return self.collection.startswith(OWN_COLLECTION)

    def marks(self, split: str) -> list[str]:
        return [self.split_marks[split], *self.other_marks.get(split, ())]

    def mark(self, split: str, known: Collection[str]) -> str:
        """The split's fingerprint, in a form that a run already knows if there is one."""
        return next((mark for mark in self.marks(split) if mark in known), self.split_marks[split])

    def named_splits(self, entries: Iterable[str]) -> list[str]:
        """Its own among a config's entries, each of which is SPLIT or DATASET/SPLIT."""
        pairs = (str(entry).rpartition("/") for entry in entries)
        splits = [split for name, _, split in pairs if name in ("", self.name)]
        for split in splits:
            self.check_split(split)
        return splits

    def check_split(self, split: str) -> None:
        if split not in self.splits:
            raise UserError(f"{self.name} has no split {split!r}, only {', '.join(self.splits)}.")

    def feature_folder(self, name: str) -> Path:
        return self.root / "features" / self.collection / name

    def store_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.feature_folder("").glob("*/store.json"))

    def save(self) -> None:
        metadata = {"format": FORMAT} | dataclasses.asdict(self)
        del metadata["root"], metadata["name"]
        write_json(self.folder.parent / "dataset.json", metadata)


def title_of(name: str, generated: bool) -> str:
    """The name under which scores are reported: generated data never passes for a benchmark."""
    return re.sub("(?i)clevr|cogent", "generated", name) if generated else name


def scope_of(collection: str) -> str:
    """Where its keys have meaning. Those of users' pictures have it everywhere."""
    return "" if collection.startswith(OWN_COLLECTION) else collection


def kind_of(store_name: str) -> str:
    return store_name.partition("@")[0]


def data_root(given: str | os.PathLike | None = None) -> Path:
    default = os.environ.get("UNIVERSAL_VQA_DATA") or platformdirs.user_cache_dir("universal_vqa")
    return local_path(given or default, "--data_dir").resolve()


def question_folder(root: Path, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"{name!r} cannot name a dataset. Use letters, digits, '_', '-' and '.'.")
    return root / "questions" / name


def prepared_names(root: Path) -> list[str]:
    return sorted(path.parent.name for path in root.glob("questions/*/dataset.json"))


def open_dataset(root: Path, name: str) -> Dataset:
    path = question_folder(root, name) / "dataset.json"
    if not path.exists():
        raise UserError(_how_to_prepare(root, name))
    metadata = read_json(path)
    check_format(version := metadata.pop("format"), FORMAT, path)
    if version == 1 and metadata["kind"] in ("custom", "captions"):  # which had exact match
        metadata["protocol"]["metric"] = "normalised_accuracy"
    return Dataset(root, name, **metadata | {"protocol": Protocol(**metadata["protocol"])})


def find_dataset(name: str, given: Path | None, trained_from: Path) -> Dataset:
    """Unless told where, looks where a run's data was, then in the usual place."""
    remembered = not given and name in prepared_names(trained_from)
    return open_dataset(trained_from if remembered else data_root(given), name)


def _how_to_prepare(root: Path, name: str) -> str:
    others = ", ".join(prepared_names(root)) or "nothing"
    steps = f"  uvqa prepare DATASET --source PATH --name {name} --features KIND"
    if name == "clevr":
        steps = (
            "  curl -O https://dl.fbaipublicfiles.com/clevr/CLEVR_v1.0_no_images.zip\n"
            "  uvqa prepare clevr --source CLEVR_v1.0_no_images.zip --features scene\n"
            "To try it on generated data, with no download:\n"
            "  python -m universal_vqa.main --config=configs/ramen_clevr.py:demo"
        )
    return f"No dataset {name!r} is prepared in {root} (it holds: {others}). Run:\n{steps}"
