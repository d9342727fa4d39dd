"""GQA (Hudson and Manning, CVPR 2019). `val` is the balanced split, and `val_all` the whole one."""

import collections
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from data_prep.datasets.release import Release
from data_prep.source import File, Source
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

ADDRESS = "https://downloads.cs.stanford.edu/nlp/data/gqa/"
UNCOUNTED_STEP = re.compile("exist|query: name|choose name")


class Types(msgspec.Struct, gc=False):
    structural: str
    semantic: str
    detailed: str


class Operation(msgspec.Struct, gc=False):
    operation: str
    argument: str


class Record(msgspec.Struct, rename="camel", gc=False):
    image_id: str
    question: str
    is_balanced: bool = True
    answer: str | None = None
    types: Types | None = None
    groups: dict[str, str | None] = {}
    entailed: list[str] = []
    semantic: list[Operation] = []


class Choices(msgspec.Struct, gc=False):
    valid: list[str]
    plausible: list[str]


class Gqa(Release):
    protocol = Protocol(
        "gqa_accuracy",
        eval_splits=("val", "testdev"),
        max_tokens=30,
        guess_by="template",
        results_form="gqa",
        submission_splits=("submission",),
    )
    pattern = r"([a-z]+_(?:balanced|all)_questions(?:_\d+)?)\.json"  # train_all comes in chunks
    example = "train_balanced_questions.json"
    official_counts = {"train": 943_000, "val": 132_062, "testdev": 12_578, "test": 95_336}
    downloads = [f"{ADDRESS}questions1.2.zip", f"{ADDRESS}eval.zip"]
    flags = ("choices",)

    def __init__(self, path: Path, choices: Path | None = None):
        super().__init__(path)
        self.source, self.choices = Source(path), choices
        self.files = collections.defaultdict(list)
        for name, file in self.source.require(self.pattern, self.example).items():
            part, extent = name.split("_")[:2]
            whole = extent == "all" and part != "submission"
            self.files[f"{part}_all" if whole else part].append(file)

    def splits(self) -> list[str]:
        return list(self.files)

    def questions(self, split: str) -> Iterator[Question]:
        choices = self._choices(split.removesuffix("_all"))
        for file in self.files[split]:
            for number, record in file.entries(Record):
                if record.answer is None:
                    yield Question(number, record.image_id, record.question)
                    continue
                types, details = _types(record, number, file), _details(record)
                if record.is_balanced and number in choices:
                    details |= msgspec.structs.asdict(choices[number])
                text = record.question
                yield Question(number, record.image_id, text, [record.answer], types, details)

    def collection(self, root: Path) -> str:
        return "gqa"  # Visual Genome's ids, some of which are also COCO's for other pictures

    def _choices(self, part: str) -> Mapping[str, Choices]:
        """Train's are large and seldom scored, so they are read only when named."""
        if part == "train" and not self.choices:
            return {}
        file = self.source.companion(self.choices, rf"{part}_choices\.json")
        return dict(file.entries(Choices)) if file else {}


def _types(record: Record, number: str, file: File) -> dict[str, str]:
    if record.types is None:
        raise UserError(f"{file}: question {number} has an answer but no `types`.")
    steps = (f"{step.operation}: {step.argument}" for step in record.semantic)
    return {
        "structural": record.types.structural,
        "semantic": record.types.semantic,
        "template": record.types.detailed,
        "length": str(len(record.question.split())),
        "steps": str(sum(not UNCOUNTED_STEP.search(step) for step in steps)),
    }


def _details(record: Record) -> dict[str, Any]:
    if not record.is_balanced:
        return {"balanced": False}
    return {"balanced": True, "group": record.groups.get("global"), "entailed": record.entailed}
