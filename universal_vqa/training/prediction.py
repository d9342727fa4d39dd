"""Predicted answers for many questions, each exactly once."""

import jax
import numpy as np
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.layers.mode import Mode
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.mesh import DIVIDED, WHOLE, Mesh, compute_type
from universal_vqa.training.supply import Questions, Supply
from universal_vqa.training.weights import Blueprint, Weights


class Predictor:
    def __init__(self, answerer: Answerer, examples: Examples, mesh: Mesh, runtime: ConfigDict):
        self.mesh, self.supply = mesh, Supply(examples, mesh, runtime.features)
        wanted = min(runtime.eval_batch_size, len(examples))
        self.batch_size = -(-wanted // mesh.size) * mesh.size
        blueprint = Blueprint(answerer.create_model)

        def predict(weights: Weights, resident: Regions, batch: Questions) -> Int[Array, " B"]:
            model = blueprint.for_evaluation(weights)
            mode = Mode(dtype=compute_type(runtime.precision))
            return answerer.apply(model, batch.rows, batch.regions(resident), mode).logits.argmax(1)

        mapped = mesh.map(predict, WHOLE, WHOLE, DIVIDED, out=DIVIDED)
        self._predict = jax.jit(mapped, out_shardings=mesh.whole)

    def __call__(self, weights: Weights) -> Int[np.ndarray, " Q"]:
        count, size = len(self.supply.examples), self.batch_size
        rows = np.arange(size)[self.mesh.share(size)]

        def read(start: int) -> Questions:
            # The last batch is filled with copies, whose answers are dropped below.
            return self.supply.read(np.minimum(start + rows, count - 1))

        batches = self.mesh.feed(read, range(0, count, size))
        answers = [self._predict(weights, self.supply.resident, batch) for batch in batches]
        return np.concatenate(jax.device_get(answers))[:count]
