"""CLEVR (Johnson et al., CVPR 2017), and anything else in its layout."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from data_prep.datasets.release import Release
from data_prep.scenes.programs import Step, answer_text
from data_prep.scenes.world import ATTRIBUTES, GENERATOR, Scene
from data_prep.source import File, Source, naming_record
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.question import Question

# A question's family follows from the last function of its program.
FAMILIES = {
    "exist": "exist",
    "count": "count",
    **dict.fromkeys(("equal_integer", "less_than", "greater_than"), "compare integer"),
    **{f"query_{attribute}": "query attribute" for attribute in ATTRIBUTES},
    **{f"equal_{attribute}": "compare attribute" for attribute in ATTRIBUTES},
}


class Clevr(Release):
    protocol = Protocol("accuracy", max_tokens=45, spatial_grid=True, guess_by="template")
    official_counts: ClassVar = {"train": 699_989, "val": 149_991, "test": 149_988}

    def __init__(self, path: Path):
        super().__init__(path)
        source = Source(path)
        pattern = r"CLEVR_(\w+)_questions\.json"
        self.question_files = source.require(pattern, "CLEVR_train_questions.json")
        self.scene_files = scene_files(source)
        self.generated = any(map(_is_generated, self.question_files.values()))

    def splits(self) -> list[str]:
        return list(self.question_files)

    def questions(self, split: str) -> Iterator[Question]:
        file = self.question_files[split]
        for position, record in enumerate(file.items("questions.item")):
            with naming_record(file, position):
                question = clevr_question(record, record["question_index"])
            yield question

    def collection(self, root: Path) -> str:
        return scene_collection(self.scene_files or self.question_files)


def clevr_question(record: dict[str, Any], number: int) -> Question:
    types, details = {}, {}
    if program := record.get("program"):
        steps = [Step.from_json(step) for step in program]
        types = {"function": steps[-1].function, "family": FAMILIES[steps[-1].function]}
        details = {"program": " ".join(map(_step_text, steps))}
    if "question_family_index" in record:
        # The public generator numbers the templates of each file from zero.
        types["template"] = (
            f"{record.get('template_filename', '')}{record['question_family_index']}"
        )
    answers = [] if record.get("answer") is None else [answer_text(record["answer"])]
    return Question(str(number), image_key(record), record["question"], answers, types, details)


def image_key(record: dict[str, Any]) -> str:
    """The file's stem, since `image_index` starts again in each split."""
    return record["image_filename"].rsplit(".", 1)[0]


def scene_files(source: Source) -> dict[str, File]:
    return source.find(r"CLEVR_(\w+)_scenes\.json")


def scenes_in(files: Mapping[str, File]) -> Iterator[tuple[File, int, Scene]]:
    for file in files.values():
        for position, scene in enumerate(file.items("scenes.item")):
            yield file, position, scene


def scene_collection(files: Mapping[str, File]) -> str:
    """Every CLEVR-style set uses the same file names, so only content tells them apart."""
    digests = "".join(files[split].digest() for split in sorted(files))
    return "scenes-" + hashlib.sha256(digests.encode()).hexdigest()[:16]


def _step_text(step: Step) -> str:
    return f"{step.function}({','.join([*map(str, step.inputs), *step.value_inputs])})"


def _is_generated(file: File) -> bool:
    info = next(file.items("info"), None)
    return isinstance(info, dict) and info.get("generator") == GENERATOR
