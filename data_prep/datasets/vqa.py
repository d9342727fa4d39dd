"""VQAv1 (Antol et al., 2015), VQAv2 (Goyal et al., 2017), and C-VQA and VQA-CP v2, which divide
their questions anew."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import msgspec

from data_prep.datasets.coco import CocoRelease
from data_prep.source import File, Source
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError
from universal_vqa.scoring.vqa import mark_for_votes
from universal_vqa.scoring.vqa_text import normalise

ARCHIVES = [
    *(f"Questions_{split}_mscoco.zip" for split in ("Train", "Val", "Test")),
    *(f"Annotations_{split}_mscoco.zip" for split in ("Train", "Val")),
]
ADDRESS = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/"
SPLIT = r"(train|val|test|test-dev)201[45]"

VQA = Protocol(
    "vqa_accuracy",
    answer_splits=("train", "val"),
    min_answer_count=9,
    guess_by="question_type",
    numbers="digits",
    results_form="vqa",
    submission_splits=("test", "test-dev"),
)
REDIVIDED = dataclasses.replace(
    VQA,
    eval_splits=("test",),
    answer_splits=(),
    min_answer_count=1,
    max_answers=1000,
    submission_splits=(),
)


class Asked(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    question: str


class Answer(msgspec.Struct, gc=False):
    answer: str


class Annotation(msgspec.Struct, gc=False):
    question_id: int
    image_id: int
    question_type: str
    answers: list[Answer]
    # TDIUC has neither of these.
    answer_type: str = ""
    multiple_choice_answer: str = ""


class VqaLayout(CocoRelease):
    """For each split, a file of questions and perhaps one of annotations."""

    annotation_pattern: ClassVar[str]

    def __init__(self, path: Path):
        super().__init__(path)
        self.source = Source(path)
        self.question_files = self.source.require(self.pattern, self.example)
        self.annotation_files = self.source.find(self.annotation_pattern)

    def splits(self) -> list[str]:
        return list(self.question_files)

    def questions(self, split: str) -> Iterator[Question]:
        asked = self.question_files[split].records("questions", Asked)
        if (file := self.annotation_files.get(split)) is None:
            return (Question(str(q.question_id), str(q.image_id), q.question) for q in asked)
        return (self.labelled(*pair, file) for pair in _join(asked, file))

    def labelled(self, asked: Asked, annotation: Annotation, file: File) -> Question:
        if not annotation.answer_type:
            raise UserError(
                f"{file}: question {asked.question_id} has no answer_type. If these are TDIUC's "
                "files, which have VQAv1's names, the dataset is tdiuc."
            )
        return Question(
            str(asked.question_id),
            str(asked.image_id),
            asked.question,
            [given.answer for given in annotation.answers],
            {"answer_type": annotation.answer_type, "question_type": annotation.question_type},
            {"commonest": annotation.multiple_choice_answer},
        )

    def targets(self, question: Question) -> Mapping[str, float]:
        """What the metric would give for each answer."""
        votes = collections.Counter(map(normalise, question.answers))
        main = normalise(question.details["commonest"] or votes.most_common(1)[0][0])
        return {name: mark_for_votes(votes[name], len(question.answers)) for name in (main, *votes)}


def _join(questions: Iterator[Asked], file: File) -> Iterator[tuple[Asked, Annotation]]:
    """By id. Annotations wait in memory only if the two files are in different orders."""
    annotations = file.records("annotations", Annotation)
    waiting: dict[int, Annotation] = {}
    for asked in questions:
        while asked.question_id not in waiting:
            if (annotation := next(annotations, None)) is None:
                raise _mismatch(file, f"question {asked.question_id} is repeated or not annotated")
            if waiting.setdefault(annotation.question_id, annotation) is not annotation:
                raise _mismatch(file, f"question {annotation.question_id} is annotated twice")
        annotation = waiting.pop(asked.question_id)
        if annotation.image_id != asked.image_id:
            raise _mismatch(file, f"question {asked.question_id} is about another image")
        yield asked, annotation
    if extra := next(iter(waiting.values()), None) or next(annotations, None):
        raise _mismatch(file, f"no question is left for the annotation of {extra.question_id}")


def _mismatch(file: File, problem: str) -> UserError:
    return UserError(f"{file} does not fit its questions: {problem}. Use files of one release.")


class Vqa1(VqaLayout):
    protocol = VQA
    pattern = rf"OpenEnded_mscoco_{SPLIT}_questions\.json"
    annotation_pattern = rf"mscoco_{SPLIT}_annotations\.json"
    example = "OpenEnded_mscoco_train2014_questions.json"
    official_counts = {"train": 248_349, "val": 121_512, "test": 244_302, "test-dev": 60_864}
    downloads = [ADDRESS + name for name in ARCHIVES]


class Vqa2(VqaLayout):
    protocol = dataclasses.replace(VQA, train_splits=("train", "val"), eval_splits=("test-dev",))
    pattern = f"v2_{Vqa1.pattern}"
    annotation_pattern = f"v2_{Vqa1.annotation_pattern}"
    example = f"v2_{Vqa1.example}"
    official_counts = {"train": 443_757, "val": 214_354, "test": 447_793, "test-dev": 107_394}
    downloads = [f"{ADDRESS}v2_{name}" for name in ARCHIVES]


class Cvqa(VqaLayout):
    protocol = REDIVIDED
    pattern = r"cvqa_(train|test)_questions\.json"
    annotation_pattern = r"cvqa_(train|test)_annotations\.json"
    example = "cvqa_train_questions.json"
    official_counts = {"train": 246_574, "test": 123_287}


class VqaCp2(VqaLayout):
    protocol = REDIVIDED
    pattern = r"vqacp_v2_(train|test)_questions\.json"
    annotation_pattern = r"vqacp_v2_(train|test)_annotations\.json"
    example = "vqacp_v2_train_questions.json"
    official_counts = {"train": 438_183, "test": 219_928}
