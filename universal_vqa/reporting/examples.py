"""Right and wrong answers of a few runs, with their pictures and evidence."""

import collections
import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from universal_vqa.checkpoints.files import saved_steps
from universal_vqa.data.catalog import Dataset, data_root, open_dataset, prepared_names
from universal_vqa.data.examples import open_matching_store, open_store
from universal_vqa.data.feature_store import FeatureStore, Regions
from universal_vqa.data.question import Question
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.table import load_table
from universal_vqa.errors import UserError
from universal_vqa.evaluation.results import find_predictions
from universal_vqa.evaluation.submission import FORMS
from universal_vqa.files import read_json
from universal_vqa.inference.evidence import explain
from universal_vqa.inference.predictor import Predictor
from universal_vqa.reporting.drawing import backdrop, draw_evidence
from universal_vqa.reporting.runs import Entry, Run, stored_metadata
from universal_vqa.reporting.style import data_url
from universal_vqa.reporting.table import explain_marks
from universal_vqa.reporting.variants import Variant
from universal_vqa.scoring import METRICS
from universal_vqa.text.tokenizer import WORDS

MOST_RUNS = 8  # each is restored and compiled, which is most of a report's time
CANDIDATES = 2000  # examples come from this many questions at the start of a split

# From an image key, a kind of features and their regions: a picture if there is one, and a note.
Illustrate = Callable[[Dataset, str, str, Regions], tuple[Image.Image | None, str]]


class Example(NamedTuple):
    question: str
    answer: str
    truth: str
    right: bool
    url: str
    panels: int


class Gallery(NamedTuple):
    title: str
    subject: str
    examples: list[Example]
    notes: list[str]


def galleries(
    variants: Sequence[Variant], count: int, data_dir: Path | None, illustrate: Illustrate | None
) -> Iterator[Gallery]:
    """`count` right and `count` wrong answers in each. What cannot be shown becomes a note."""
    for label, run, entry in _choose_runs(variants) if count else ():
        subject = "; ".join([*entry.evaluation.heading, f"seed {run.seed}"]) + entry.marks
        gallery = Gallery(label, subject, [], explain_marks([entry.marks]))
        with _noting(gallery, "No examples"):
            _fill(gallery, run, entry, _find_dataset(run, entry, data_dir), count, illustrate)
        yield gallery


def _choose_runs(variants: Sequence[Variant]) -> list[tuple[str, Run, Entry]]:
    """Enough to show every model, and then every evaluation. Scores play no part."""
    scored = [(v.label, run, e) for v in variants for run in v.runs for e in run.entries.values()]
    chosen: list[tuple[str, Run, Entry]] = []
    models, evaluations = set[str](), set[tuple]()

    def novelty(choice: tuple[str, Run, Entry]) -> tuple[bool, bool]:
        return choice[1].model not in models, choice[2].evaluation not in evaluations

    while scored and len(chosen) < MOST_RUNS and any(novelty(best := max(scored, key=novelty))):
        chosen.append(best)
        models.add(best[1].model)
        evaluations.add(best[2].evaluation)
    return sorted(chosen, key=scored.index)


def _fill(
    gallery: Gallery,
    run: Run,
    entry: Entry,
    dataset: Dataset,
    count: int,
    illustrate: Illustrate | None,
) -> None:
    spec, name = stored_metadata(run.folder).spec, entry.features
    store = (
        open_matching_store(dataset, spec.extractor, name) if spec else open_store(dataset, name)
    )
    chosen, model = _choose(run, entry, dataset, store, count), None
    with _noting(gallery, "Nothing is drawn on the pictures"):
        model = _restore(run, entry)
    for question, answer, right in chosen:
        if question.image not in store.rows:
            raise UserError(f"Image {question.image} no longer has features.")
        regions = store.read([store.rows[question.image]], store.counts.max())
        picture, note = None, ""
        with _noting(gallery, "A picture is missing"):
            if illustrate:
                picture, note = illustrate(dataset, question.image, store.extractor.kind, regions)
        _note(gallery, note if picture else "Without a picture file, regions are shown as boxes.")
        if model:
            evidence = explain(model, regions, question.text)
            image, panels = draw_evidence(evidence, picture), len(evidence.views)
        else:
            image, panels = backdrop(picture, regions.boxes[regions.mask]), 1
        truths = collections.Counter(question.answers).most_common(3)
        truth = ", ".join(f"{name} ({n})" if n > 1 else name for name, n in truths)
        gallery.examples.append(
            Example(question.text, answer, truth, right, data_url(image), panels)
        )


def _choose(
    run: Run, entry: Entry, dataset: Dataset, store: FeatureStore, count: int
) -> list[tuple[Question, str, bool]]:
    """At random but the same each time, about different images. Partial credit is passed over."""
    _, answer_field, _ = FORMS[dataset.protocol.results_form]
    answers = [given[answer_field] for given in read_json(find_predictions(run.folder, entry))]
    # By order, since a row that is added to a user's table changes the ids of those below it.
    images = load_table(dataset, entry.split, WORDS).images
    scored = np.array([not entry.skipped or name in store.rows for name in images.names])[
        images.codes
    ]
    if scored.sum() != len(answers):
        raise UserError("Other questions have features than were answered. Run `uvqa eval` again.")
    questions = itertools.compress(read_questions(dataset, entry.split), scored)
    candidates = list(zip(questions, answers[:CANDIDATES], strict=False))
    random.Random(0).shuffle(candidates)
    found: dict[int, list] = {100: [], 0: []}
    shown = set()
    for question, answer in candidates:
        if question.image not in shown:
            mark = METRICS[entry.metric]([question], [answer])
            if mark.questions and mark.score in found and len(found[int(mark.score)]) < count:
                found[int(mark.score)].append((question, answer, mark.score > 0))
                shown.add(question.image)
    return [*found[100], *found[0]]


def _find_dataset(run: Run, entry: Entry, data_dir: Path | None) -> Dataset:
    """By its title, which is all that a result has. The split must be as it was scored."""
    trained_from = stored_metadata(run.folder).data_dir
    roots = [Path(trained_from)] if trained_from and not data_dir else []
    for root in [*roots, data_root(data_dir)]:
        for dataset in (open_dataset(root, name) for name in prepared_names(root)):
            same = entry.split in dataset.splits and entry.fingerprint in (
                "",
                *dataset.marks(entry.split),
            )
            if same and (dataset.title, dataset.generated) == (entry.dataset, entry.generated):
                return dataset
    raise UserError(f"{entry.dataset} is not prepared as it was for this run. Try --data_dir.")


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
        _note(gallery, f"{consequence}. {error}")


def _note(gallery: Gallery, note: str) -> None:
    if note and note not in gallery.notes:
        gallery.notes.append(note)
