"""Predicted answers for many questions, each exactly once."""

import numpy as np
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.layers.mode import Mode
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.mesh import Mesh, compute_type
from universal_vqa.training.supply import Questions, Supply
from universal_vqa.training.weights import Blueprint, Weights


class Predictor:
    def __init__(self, answerer: Answerer, examples: Examples, mesh: Mesh, runtime: ConfigDict):
        self.supply = Supply(examples, mesh, runtime.features)
        blueprint = Blueprint(answerer.create_model)
        mode = Mode(dtype=compute_type(runtime.precision))

        def predict(constants: tuple[Weights, Regions], batch: Questions) -> Int[Array, " B"]:
            weights, resident = constants
            model = blueprint.for_evaluation(weights)
            return answerer.apply(model, batch.rows, batch.regions(resident), mode).logits.argmax(1)

        self._pass = mesh.one_pass(predict, min(runtime.eval_batch_size, len(examples)))

    def __call__(self, weights: Weights) -> Int[np.ndarray, " Q"]:
        supply = self.supply
        return self._pass((weights, supply.resident), supply.read, len(supply.examples))
