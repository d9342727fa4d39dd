"""What a model looked at when it gave an answer."""

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from universal_vqa.data.feature_store import Regions
from universal_vqa.data.vocabulary import Rows
from universal_vqa.inference.predictor import Answer, Predictor
from universal_vqa.layers.state import Arrays
from universal_vqa.vision.pictures import Picture

# Models whose attention has several maps worth seeing apart. Other models' maps are averaged.
SEVERAL_MAPS = {"mac": ("Reasoning steps", "Step"), "ban": ("Attention", "Glimpse")}
SALIENCY = "Gradient saliency (not attention)"

_compiled = weakref.WeakKeyDictionary[Predictor, Callable]()


class View(NamedTuple):
    title: str
    weights: Float[np.ndarray, " N"]  # each region's share
    words: Sequence[tuple[str, float]] = ()  # each token's share, if the model attends to words
    edges: Float[np.ndarray, "N N"] | None = None  # what each region takes from each other one


class Evidence(NamedTuple):
    answers: list[Answer]
    kind: str  # what the views are
    views: list[View]
    boxes: Float[np.ndarray, "N 4"]  # x1, y1, x2, y2 as fractions of the image


def explain(model: Predictor, image: Picture | Regions, question: str, top: int = 5) -> Evidence:
    """Takes what `model.answer` takes. A model without attention or a graph gets saliency."""
    regions = image if isinstance(image, Regions) else model.regions(image)
    answers, spec = model.answer(regions, question, top), model.spec
    output, _ = model.outputs(regions, [question])
    internals = {name: np.asarray(batch[0], np.float32) for name, batch in output.internals.items()}
    visible = jax.device_get(spec.visible(regions))
    (real,) = visible.mask[0].nonzero()

    if spec.model == "qcg":
        edges = internals["edges"][np.ix_(real, real)]
        kind, views = "Learned graph", [View("Learned graph", edges.mean(0), edges=edges)]
    elif "region_attention" in internals:
        maps = internals["region_attention"][:, real]
        read = internals.get("word_attention", np.zeros((len(maps), 0)))
        if spec.model in SEVERAL_MAPS:
            kind, name = SEVERAL_MAPS[spec.model]
            titles = [f"{name} {number}" for number in range(1, len(maps) + 1)]
        else:
            kind = "Attention" if len(maps) == 1 else "Mean attention"
            titles, maps, read = [kind], maps.mean(0)[None], read.mean(0)[None]
        tokens = spec.vocabulary.tokenizer.split(question)
        words = [list(zip(tokens, row.tolist(), strict=False)) for row in read]
        views = list(map(View, titles, maps, words, strict=True))
    else:
        lengths = saliency(model, regions, question)[real]
        kind, views = SALIENCY, [View(SALIENCY, lengths / (lengths.sum() or 1))]
    return Evidence(answers, kind, views, visible.boxes[0, real])


def saliency(model: Predictor, regions: Regions, question: str) -> Float[np.ndarray, " N"]:
    """For each region, the length of the gradient of the best answer's logit in its features."""
    spec, model_def = model.spec, model.model_def

    def lengths(arrays: Arrays, rows: Rows, regions: Regions) -> Float[Array, " N"]:
        batch = spec.batch(rows, regions)

        def lead(features: Float[Array, "1 N D"]) -> Float[Array, ""]:
            network = model_def.build(arrays)  # in here, since a layer may change its state
            logits = spec.apply(network, batch._replace(regions=features)).logits
            return logits.max() - logits.mean()  # what moves all answers alike chooses none

        return jnp.linalg.norm(jax.grad(lead)(batch.regions)[0], axis=-1)

    compiled = _compiled.setdefault(model, jax.jit(lengths))
    return np.asarray(compiled(model.arrays, model.encode([question]), regions))
