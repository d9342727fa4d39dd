"""Example questions: several runs' answers side by side, and each run's with its evidence."""

import collections
import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from universal_vqa.checkpoints.files import saved_steps
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.question import Question
from universal_vqa.errors import UserError
from universal_vqa.inference.evidence import explain
from universal_vqa.inference.predictor import Predictor
from universal_vqa.reporting.drawing import Panel, backdrop, draw_views
from universal_vqa.reporting.measured import by_questions
from universal_vqa.reporting.predictions import Predictions
from universal_vqa.reporting.runs import Entry, Run
from universal_vqa.reporting.table import Heading, explain_marks
from universal_vqa.reporting.variants import Variant, name_runs
from universal_vqa.scoring import METRICS

MOST_DRAWN = 8  # galleries; each restores and compiles a run, which is most of a report's time
CANDIDATES = 2000  # examples come from this many questions at the start of a split

# From an image key, a kind of features and their regions: a picture if there is one, and a note.
Illustrate = Callable[[Dataset, str, str, Regions], tuple[Image.Image | None, str]]


class Given(NamedTuple):
    name: str
    answer: str
    mark: float  # in percent


class Example(NamedTuple):
    question: str
    truth: str
    given: list[Given]
    panels: list[Panel]


class Gallery(NamedTuple):
    heading: Heading
    examples: list[Example]
    notes: list[str]


class Examples:
    """Chosen at random but the same each time. What cannot be shown becomes a note."""

    def __init__(
        self,
        variants: Sequence[Variant],
        count: int,
        data_dir: Path | None,
        illustrate: Illustrate | None,
    ):
        self._variants, self._count = variants if count else [], count
        self._data_dir, self._illustrate = data_dir, illustrate

    def side_by_side(self) -> Iterator[Gallery]:
        """Figure 3 of "Answer Them All!": the first seeds' answers, where they disagree."""
        for questions, rivals in by_questions(self._variants).items():
            gallery, sheets = Gallery(questions.heading, [], []), []
            labels = [rival.variant.label for rival in rivals]
            for label, rival in zip(labels, rivals, strict=True) if len(rivals) > 1 else ():
                name = ", ".join([label, *rival.evaluation.inputs * (labels.count(label) > 1)])
                with _noting(gallery, f"{name} is left out"):
                    run, entry = rival.scored[0]
                    sheets.append(_Sheet(name + entry.marks, run, entry, self._data_dir))
                    gallery.notes.extend(explain_marks([entry.marks]))
            if len(sheets) > 1:
                with _noting(gallery, "No examples"):
                    self._add_disagreements(gallery, sheets)
                yield gallery

    def of_each_run(self) -> Iterator[Gallery]:
        """`count` right and `count` wrong answers. Partial credit is passed over."""
        names = name_runs([run for variant in self._variants for run in variant.runs])
        scored = [(v, r, e) for v in self._variants for r in v.runs for e in r.entries.values()]
        drawn = _most_varied(scored)
        for place, (variant, run, entry) in enumerate(scored):
            heading = names[run] + entry.marks, variant.recipe, *entry.evaluation.heading
            gallery, model = Gallery(heading, [], explain_marks([entry.marks])), None
            with _noting(gallery, "No examples"):
                sheet = _Sheet("Answered", run, entry, self._data_dir)
                with _noting(gallery, "Nothing is drawn on the pictures"):
                    if place not in drawn:
                        raise UserError(f"Only {MOST_DRAWN} get drawings: name fewer runs.")
                    model = _restore(run, entry)
                for mark in (100, 0):
                    chosen = (q for q in sheet.questions if sheet.given(q).mark == mark)
                    for question in _of_different_images(chosen, self._count):
                        gallery.examples.append(self._example(gallery, question, [sheet], model))
            yield gallery

    def _add_disagreements(self, gallery: Gallery, sheets: Sequence[_Sheet]) -> None:
        shared = [q for q in sheets[0].questions if all(q in sheet for sheet in sheets)]
        chosen = [q for q in shared if len({sheet.answer(q) for sheet in sheets}) > 1]
        if not chosen:
            gallery.notes.append(f"They agree on all {len(shared):,} questions looked at.")
        for question in _of_different_images(iter(chosen or shared), 2 * self._count):
            gallery.examples.append(self._example(gallery, question, sheets))

    def _example(
        self,
        gallery: Gallery,
        question: Question,
        sheets: Sequence[_Sheet],
        model: Predictor | None = None,
    ) -> Example:
        dataset, store = sheets[0].predictions.dataset, sheets[0].predictions.store
        if question.image not in store.rows:
            raise UserError(f"Image {question.image} no longer has features.")
        regions = store.read([store.rows[question.image]], store.counts.max())
        picture, note = None, ""
        with _noting(gallery, "A picture is missing"):
            if self._illustrate:
                kind = store.extractor.kind
                picture, note = self._illustrate(dataset, question.image, kind, regions)
        gallery.notes.append(note if picture else "Without a picture, regions are shown as boxes.")
        if model:
            panels = draw_views(explain(model, regions, question.text), picture)
        else:
            panels = [Panel("", backdrop(picture, regions.boxes[regions.mask]))]
        gallery.notes.extend(panel.legend for panel in panels)
        votes = collections.Counter(question.answers).most_common(3)
        truth = ", ".join(f"{answer} ({n})" if n > 1 else answer for answer, n in votes)
        return Example(question.text, truth, [sheet.given(question) for sheet in sheets], panels)


class _Sheet:
    """A run's answers to the candidates."""

    def __init__(self, name: str, run: Run, entry: Entry, data_dir: Path | None):
        self._name, self._measure = name, METRICS[entry.metric]
        self.predictions = Predictions(run, entry, data_dir)
        candidates = list(itertools.islice(self.predictions, CANDIDATES))
        self._answers = {(asked.image, asked.text): answer for asked, answer in candidates}
        self.questions = [question for question, _ in candidates if question.answers]
        random.Random(0).shuffle(self.questions)

    def __contains__(self, question: Question) -> bool:
        return (question.image, question.text) in self._answers

    def answer(self, question: Question) -> str:
        return self._answers[question.image, question.text]

    def given(self, question: Question) -> Given:
        answer = self.answer(question)
        score = self._measure([question], [answer])
        return Given(self._name, answer, score.score if score.questions else math.nan)


def _of_different_images(questions: Iterator[Question], count: int) -> list[Question]:
    found: dict[str, Question] = {}
    while len(found) < count and (question := next(questions, None)):
        found.setdefault(question.image, question)
    return list(found.values())


def _most_varied(scored: Sequence[tuple[Variant, Run, Entry]]) -> set[int]:
    """Places that show every model, then every variant, then every evaluation."""
    traits = [(run.model, variant, entry.evaluation) for variant, run, entry in scored]
    left, shown = list(range(len(scored))), set[object]()
    for _ in left[:MOST_DRAWN]:
        left.remove(place := min(left, key=lambda place: [t in shown for t in traits[place]]))
        shown.update(traits[place])
    return set(range(len(scored))) - set(left)


def _restore(run: Run, entry: Entry) -> Predictor:
    best = [int(path.name) for path in saved_steps(run.folder, "best")[:1]]
    if entry.step and best != [entry.step]:  # a published model has made no step
        raise UserError(f"These answers are of step {entry.step:,}, which is not checkpoints/best.")
    return Predictor(run.folder)


@contextlib.contextmanager
def _noting(gallery: Gallery, consequence: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        gallery.notes.append(f"{consequence}. {error}")
