"""Predicted answers for many questions, each exactly once."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.loader import Loader, Questions
from universal_vqa.data.vocabulary import Rows
from universal_vqa.layers.precision import activation_type, products_in
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.parallel.mesh import Mesh


class Predicted(NamedTuple):
    answers: list[str]
    scores: Float[np.ndarray, " Q"]  # the model's own, for those answers


class BatchPredictor:
    def __init__(
        self,
        spec: ModelSpec,
        model_def: ModelDef,
        examples: Examples,
        mesh: Mesh,
        runtime: ConfigDict,
        frozen: Arrays | None = None,
    ):
        """`frozen` are what `spec.read_frozen` gives, on the mesh."""
        examples.rows, self._frozen = spec.trim(examples.rows), frozen or {}
        self.spec, self.examples = spec, examples
        self._loader = Loader(examples, mesh, runtime.features)
        dtype = activation_type(runtime.precision)

        def predict(
            constants: tuple[Weights, Arrays, Regions], questions: Questions
        ) -> tuple[Int[Array, "B ..."], Float[Array, " B"]]:
            weights, frozen, resident = constants
            batch = spec.batch(questions.rows, questions.regions(resident), dtype)
            model = spec.assemble(model_def.build(weights.evaluated), frozen, runtime.precision)
            with products_in(dtype):
                answers, scores, _ = spec.rank(model, batch, 1)
            return answers[:, 0], scores[:, 0]

        self._pass = mesh.one_pass(predict, min(runtime.eval_batch_size, len(examples)))

    def __call__(self, weights: Weights, rows: Rows | None = None) -> Predicted:
        """For the examples' questions, or for other `rows` about their images."""
        asked, loader = rows or self.examples.rows, self._loader
        answers, scores = self._pass(
            (weights, self._frozen, loader.resident),
            lambda chosen: loader.load(asked.take(chosen)),
            len(asked.lengths),
        )
        return Predicted(list(map(self.spec.spell, answers)), scores.astype(float))

    def marks(self, predicted: Predicted) -> Float[np.ndarray, " Q"]:
        """What the examples' targets give for those answers."""
        rows, ids = self.examples.rows, self.spec.vocabulary.answer_ids
        given = np.array([[ids.get(answer, -1)] for answer in predicted.answers])
        return (rows.scores * (rows.answers == given)).sum(1)

    def score(self, weights: Weights, shares: Float[np.ndarray, " Q"] | None = None) -> float:
        return 100 * float(np.average(self.marks(self(weights)), weights=shares))
