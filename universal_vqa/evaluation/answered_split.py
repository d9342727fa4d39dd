"""A checkpoint's answers to the questions of one split, and the result that they make."""

import itertools
from collections.abc import Iterator

import msgspec
import numpy as np
from ml_collections import ConfigDict

from universal_vqa.checkpoints.calibration import calibration_error, confidences
from universal_vqa.checkpoints.restore import Checkpoint
from universal_vqa.data.benchmark import Benchmark
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import Examples, open_matching_store, open_part
from universal_vqa.data.learned import split_digests, unpacked
from universal_vqa.data.question import content_of
from universal_vqa.data.question_set import read_questions
from universal_vqa.data.vocabulary import Rows
from universal_vqa.evaluation import baselines
from universal_vqa.evaluation.answers import Answered, tabulate
from universal_vqa.evaluation.overlap import count_overlap, is_on_coco
from universal_vqa.evaluation.prediction import BatchPredictor, Predicted
from universal_vqa.evaluation.results import CalibrationError, Result
from universal_vqa.layers.state import Weights
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.scoring.intervals import Marks
from universal_vqa.scoring.score import Metric, Score
from universal_vqa.scoring.summary import Scorer
from universal_vqa.scoring.vqa_text import respelled

TRAINED_ON_SHARE = 0.01  # of a split's questions; a few coincide in any two splits on one image
# The questions that are first asked again with shuffled pictures. BLIP's take far longer.
SHUFFLED, SHUFFLED_IF_PRETRAINED = 10_000, 256


class AnsweredSplit:
    def __init__(
        self, run: Checkpoint, config: ConfigDict, dataset: Dataset, split: str, origin: str = ""
    ):
        """`origin` is where its pretrained weights have moved."""
        self.run, self._config, spec, mesh = run, config, run.spec, Mesh()
        store = open_matching_store(dataset, spec.extractor, config.features)
        run.metadata.check_imported_features(dataset.collection, store)
        part = open_part(dataset, split, store, spec.vocabulary.tokenizer, config.skip_missing)
        self.part, self._examples = part, Examples([part], spec.vocabulary)
        frozen = mesh.replicate(spec.read_frozen(config.runtime.precision, origin))
        self._predictor = BatchPredictor(
            spec, run.model_def, self._examples, mesh, config.runtime, frozen
        )
        self.answers, self.scores = self._predict(run.weights)
        self.questions = list(itertools.compress(read_questions(dataset, split), part.chosen))
        self._confidences = confidences(run.calibration, spec, self._examples.rows, self.scores)
        self._score: Score | None = None

    def grade(self, measure: Metric) -> Result:
        run, part, questions = self.run, self.part, self.questions
        dataset, is_pretrained = part.dataset, run.spec.is_pretrained
        scorer = Scorer(measure, questions, (content_of(question.image) for question in questions))
        marked, overlap = scorer(self.answers), count_overlap(part, run)
        self._score, marks = marked
        result = Result(
            **msgspec.structs.asdict(marked.scores()),
            dataset=dataset.title,
            kind=dataset.kind,
            split=part.split,
            generated=dataset.generated,
            features=self._config.features,
            model=run.spec.model,
            checkpoint=run.which,
            step=run.step,
            train_splits=run.metadata.train_splits,
            seed=self._config.seed,
            trained_on_split=(overlap.questions or 0) > TRAINED_ON_SHARE * len(questions),
            overlap=overlap.questions,
            seen_images=overlap.pictures,
            seen_in_pretraining=is_pretrained and is_on_coco(part),
            skipped=dataset.splits[part.split] - len(questions),
            truncated=self._examples.truncated,
            calibration=self._calibration_error(marks),
            guess=baselines.blind_guess(dataset, part.split, scorer, marks),
            shuffled=baselines.shuffled_pictures(
                lambda rows: self._predict(run.weights, rows).answers,
                self._examples.rows,
                scorer,
                marks,
                SHUFFLED_IF_PRETRAINED if is_pretrained else SHUFFLED,
            ),
        )
        if is_pretrained and run.step:
            result.before = scorer(self._predict(run.unchanged).answers).as_baseline(marks)
        if record := run.metadata.zero_shot:
            benchmark = Benchmark(dataset, part.split)
            result.zero_shot = baselines.zero_shot(
                result, record, benchmark, measure, questions, self.answers
            )
        return result

    def rows(self) -> Iterator[Answered]:
        """With types and marks, once it is graded."""
        graded = (self._score.types, self._score.marks) if self._score else ((), ())
        return tabulate(self.questions, self.answers, self._confidences, self.scores, *graded)

    def _predict(self, weights: Weights, rows: Rows | None = None) -> Predicted:
        answers, scores = self._predictor(weights, rows)
        return Predicted(respelled(answers, self.part.dataset.protocol.numbers), scores)

    def _calibration_error(self, marks: Marks) -> CalibrationError | None:
        """On the scored pictures that the calibration was not fitted to."""
        if not (calibration := self.run.calibration):
            return None
        pictures = split_digests(self.part.dataset, self.part.split)[self.part.chosen]
        new = ~np.isnan(marks.values) & ~np.isin(pictures, unpacked(calibration.pictures))
        if not new.any():
            return None
        each = self._confidences[new], self.scores[new]
        return CalibrationError(*(round(calibration_error(x, marks.values[new]), 2) for x in each))
