"""Synthetic questions beside human ones, in numbers: the table of the paper's Figure 3."""

import collections
import random
from collections.abc import Sequence

from universal_vqa.data.catalog import Dataset
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.scoring.vqa_text import normalise


class Tally:
    def __init__(self) -> None:
        self.questions = self.words = 0
        self.answers: collections.Counter[str] = collections.Counter()
        self.images: set[str] = set()

    def add(self, question: Question) -> None:
        self.questions += 1
        self.words += len(question.text.split())
        self.images.add(question.image)
        if question.answers:
            self.answers[main_answer(question)] += 1

    def column(self) -> dict[str, float]:
        column: dict[str, float] = {
            "questions": self.questions,
            "images": len(self.images),
            "mean question length": self.words / self.questions,
        }
        if answered := self.answers.total():
            lengths = sum(len(answer.split()) * count for answer, count in self.answers.items())
            column["mean answer length"] = lengths / answered
            column["distinct answers"] = len(self.answers)
            for answer in ("yes", "no"):
                column[f"answered {answer} (%)"] = 100 * self.answers[answer] / answered
        return column


class Census:
    """One pass over all of a dataset's splits, which also draws an even sample of its questions."""

    def __init__(self, dataset: Dataset, sample_size: int, seed: int):
        self.title, self.is_synthetic = dataset.title, dataset.kind == "captions"
        self.whole = Tally()
        self.by_method: dict[str, Tally] = collections.defaultdict(Tally)
        self.sample: list[Question] = []
        total = sum(dataset.splits.values())
        sampled = set(random.Random(seed).sample(range(total), min(sample_size, total)))
        for split in dataset.splits:
            for question in read_questions(dataset, split):
                if self.whole.questions in sampled:
                    self.sample.append(question)
                self.whole.add(question)
                if self.is_synthetic:
                    self.by_method[question.types["method"]].add(question)


def statistics(censuses: Sequence[Census]) -> dict[str, dict[str, float]]:
    """A column for each dataset, and for each method of a synthetic one."""
    synthetic = {answer for c in censuses if c.is_synthetic for answer in c.whole.answers}
    columns = {}
    for census in censuses:
        for method, tally in sorted(census.by_method.items()):
            columns[f"{census.title}: {method}"] = tally.column()
        columns[census.title] = column = census.whole.column()
        if synthetic and not census.is_synthetic and (answers := census.whole.answers):
            missing = [count for answer, count in answers.items() if answer not in synthetic]
            column["answers that no synthetic question has"] = len(missing)
            column["questions with such an answer (%)"] = 100 * sum(missing) / answers.total()
    return columns


def main_answer(question: Question) -> str:
    """Spelled as the VQA scorer does, so that "two" and "2" are one answer, without articles."""
    return normalise(next(iter(question.targets), question.answers[0]))
