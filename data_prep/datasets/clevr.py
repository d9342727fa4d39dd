"""CLEVR (Johnson et al., CVPR 2017), and anything else in its layout."""

import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from data_prep.datasets.release import Release
from data_prep.scenes.programs import answer_text
from data_prep.scenes.world import ATTRIBUTES, GENERATOR, Scene
from data_prep.source import File, Source
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

ADDRESS = "https://dl.fbaipublicfiles.com/clevr/"

# A question's family follows from the last function of its program.
FAMILIES = {
    "exist": "exist",
    "count": "count",
    **dict.fromkeys(("equal_integer", "less_than", "greater_than"), "compare integer"),
    **{f"query_{attribute}": "query attribute" for attribute in ATTRIBUTES},
    **{f"equal_{attribute}": "compare attribute" for attribute in ATTRIBUTES},
}


class Step(msgspec.Struct, frozen=True, gc=False):
    inputs: tuple[int, ...]
    value_inputs: tuple[str, ...]
    function: str = ""
    type: str = ""  # the public generator's name for `function`


class Record(msgspec.Struct, gc=False):
    image_filename: str
    question: str
    question_index: int | None = None  # CLEVR-Humans has none
    answer: str | bool | int | None = None
    program: list[Step] | None = None
    question_family_index: int | None = None
    template_filename: str = ""


class Clevr(Release):
    protocol = Protocol(
        "accuracy", max_tokens=45, spatial_grid=True, guess_by="template", numbers="digits"
    )
    pattern = r"CLEVR_(\w+)(?<![AB])_questions\.json"  # A and B are CoGenT's
    example = "CLEVR_train_questions.json"
    official_counts = {"train": 699_989, "val": 149_991, "test": 149_988}
    downloads = [f"{ADDRESS}CLEVR_v1.0_no_images.zip"]

    def __init__(self, path: Path):
        super().__init__(path)
        source = Source(path)
        self.question_files = source.require(self.pattern, self.example)
        self.scene_files = scene_files(source)
        self.generated = any(map(_is_generated, self.question_files.values()))

    def splits(self) -> list[str]:
        return list(self.question_files)

    def questions(self, split: str) -> Iterator[Question]:
        file = self.question_files[split]
        for position, record in enumerate(file.records("questions", Record)):
            yield _question(record, position, file)

    def collection(self, root: Path) -> str:
        return scene_collection(self.scene_files or self.question_files)

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        """Files of features number the images from zero in each split, and are named after it."""
        split = re.search("(train|val|test)[AB]?", file_stem)
        return f"CLEVR_{split[0]}_{int(name):06}" if split and name.isdecimal() else name


def _question(record: Record, position: int, file: File) -> Question:
    types, details = {}, {}
    if record.program:
        last = record.program[-1].function or record.program[-1].type
        if last not in FAMILIES:
            raise UserError(f"{file}, record {position + 1}: no CLEVR program ends in {last!r}.")
        types = {"function": last, "family": FAMILIES[last]}
        details = {"program": " ".join(map(_step_text, record.program))}
    if record.question_family_index is not None:
        # The public generator numbers the templates of each file from zero.
        types["template"] = f"{record.template_filename}{record.question_family_index}"
    number = position if record.question_index is None else record.question_index
    answers = [] if record.answer is None else [answer_text(record.answer)]
    image = _stem(record.image_filename)
    return Question(str(number), image, record.question, answers, types, details)


def image_key(record: dict[str, Any]) -> str:
    """The file's stem, since `image_index` starts again in each split."""
    return _stem(record["image_filename"])


def scene_files(source: Source) -> dict[str, File]:
    return source.find(r"CLEVR_(\w+)_scenes\.json")


def scenes_in(files: Mapping[str, File]) -> Iterator[tuple[File, int, Scene]]:
    for file in files.values():
        for position, scene in enumerate(file.records("scenes", Scene)):
            yield file, position, scene


def scene_collection(files: Mapping[str, File]) -> str:
    """Every CLEVR-style set uses the same file names, so only content tells them apart."""
    digests = "".join(files[split].digest() for split in sorted(files))
    return "scenes-" + hashlib.sha256(digests.encode()).hexdigest()[:16]


def _stem(file_name: str) -> str:
    return file_name.rsplit(".", 1)[0]


@functools.lru_cache(maxsize=1 << 14)
def _step_text(step: Step) -> str:
    arguments = ",".join([*map(str, step.inputs), *step.value_inputs])
    return f"{step.function or step.type}({arguments})"


def _is_generated(file: File) -> bool:
    """The mark is in `info`, which comes first."""
    with file.open() as content:
        return bool(re.search(rf'"generator"\s*:\s*"{GENERATOR}"'.encode(), content.read(1 << 16)))
