"""TDIUC (Kafle and Kanan, ICCV 2017): VQAv1's layout and file names, with one answer each."""

import csv
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from data_prep.datasets.vqa import Annotation, Asked, Vqa1, VqaLayout
from data_prep.source import File
from universal_vqa.data.catalog import Protocol
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError

logger = logging.getLogger(__name__)

COCO_IDS_END = 600_000
GENOME_IDS_END = 10_000_000
GENOME_OFFSET = 90_000_000  # which TDIUC adds to Visual Genome's ids
COCO_TRAIN_AND_VAL = 82_783 + 40_504


class Tdiuc(VqaLayout):
    protocol = Protocol(
        "mean_per_type",
        spatial_grid=True,
        guess_by="question_type",
        numbers="words",
        results_form="vqa",
    )
    pattern, annotation_pattern, example = Vqa1.pattern, Vqa1.annotation_pattern, Vqa1.example
    official_counts = {"train": 1_115_299, "val": 538_868}
    downloads = ["https://kushalkafle.com/data/TDIUC.zip"]
    flags = ("answer_key",)

    def __init__(self, path: Path, answer_key: Path | None = None):
        super().__init__(path)
        if unannotated := self.question_files.keys() - self.annotation_files.keys():
            split = min(unannotated)
            raise UserError(
                f"{self.question_files[split]} has no annotations, as all of TDIUC's have. If it "
                "is VQAv1's file of that name, the dataset is vqa1."
            )
        key = self.source.companion(answer_key, r".*(answer_?key)\.csv")
        self.allowed = _read_key(key) if key else None
        if not key:
            logger.warning("No answer key was found (--answer_key), so all answers count.")

    def collection(self, root: Path) -> str:
        """COCO's, unless the pictures from Visual Genome are numbered among COCO's ids."""
        files = self.question_files.values()
        ids = {asked.image_id for file in files for asked in file.records("questions", Asked)}
        apart = sum(image < COCO_IDS_END for image in ids) <= COCO_TRAIN_AND_VAL
        return super().collection(root) if apart else "tdiuc"

    @classmethod
    def key_of(cls, name: str, file_stem: str = "") -> str:
        """Visual Genome's low ids are also COCO's, so they need `vg` in their file's name."""
        key = super().key_of(name)
        if key.isdecimal() and int(key) < GENOME_IDS_END:
            is_named = key == name and "vg" in re.findall("[a-z]+", file_stem.lower())
            if is_named or int(key) >= COCO_IDS_END:
                return str(GENOME_OFFSET + int(key))
        return key

    def labelled(self, asked: Asked, annotation: Annotation, file: File) -> Question:
        if len(annotation.answers) != 1:
            raise UserError(
                f"{file}: question {asked.question_id} has {len(annotation.answers)} answers, and "
                "TDIUC's have one. If these are VQAv1's files of those names, the dataset is vqa1."
            )
        answer = annotation.answers[0].answer
        return Question(
            str(asked.question_id),
            str(asked.image_id),
            asked.question,
            [answer],
            {"question_type": annotation.question_type},
            {"outside_key": True} if self.allowed and answer not in self.allowed else {},
        )

    def targets(self, question: Question) -> Mapping[str, float]:
        return {question.answers[0]: 1.0}


def _read_key(file: File) -> set[str]:
    lines = str(file.content(), "utf-8", "replace").splitlines()
    rows = [row for row in csv.reader(lines) if any(row)]
    if not rows or any(len(row) != 2 or not row[1].strip().isdigit() for row in rows):
        raise UserError(f"{file} is not an answer key, whose rows are ANSWER,INDEX with no header.")
    return {answer for answer, _ in rows}
