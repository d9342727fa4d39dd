"""Predicted answers for many questions, each exactly once."""

import numpy as np
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.data.examples import Examples
from universal_vqa.data.feature_store import Regions
from universal_vqa.data.loader import Loader, Questions
from universal_vqa.layers.precision import activation_type, products_in
from universal_vqa.layers.state import Arrays, ModelDef, Weights
from universal_vqa.parallel.mesh import Mesh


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
        self.loader = Loader(examples, mesh, runtime.features)
        dtype = activation_type(runtime.precision)

        def predict(
            constants: tuple[Weights, Arrays, Regions], questions: Questions
        ) -> Int[Array, "B ..."]:
            weights, frozen, resident = constants
            batch = spec.batch(questions.rows, questions.regions(resident), dtype)
            model = spec.assemble(model_def.build(weights.evaluated), frozen, runtime.precision)
            with products_in(dtype):
                return spec.rank(model, batch, 1).answers[:, 0]

        self._pass = mesh.one_pass(predict, min(runtime.eval_batch_size, len(examples)))

    def __call__(self, weights: Weights) -> Int[np.ndarray, "Q ..."]:
        """Each question's answer, in the form that `spec.spell` takes."""
        loader = self.loader
        return self._pass(
            (weights, self._frozen, loader.resident), loader.read, len(loader.examples)
        )
