"""Starting from another run's weights, with vocabularies that grow by token."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from universal_vqa.checkpoints.metadata import RunMetadata
from universal_vqa.checkpoints.specs import ModelSpec
from universal_vqa.config import assign, flatten
from universal_vqa.errors import UserError
from universal_vqa.layers.state import Arrays, ModelDef, path_name
from universal_vqa.models import default_settings
from universal_vqa.text.word_vectors import GLOVE

UNSEEN_ANSWER_BIAS = -8.0  # so that a new answer does not start out ahead of the learned ones
# Under weight normalisation, new columns of the usual size would shrink the learned ones.
UNSEEN_ANSWER_SCALE = 1e-3
INHERITED = ("network.", "without", "spatial_code", "sort_regions", "word_pieces", "features")


class VocabularyArrays:
    """Which of a model's arrays belong to its words and its answers. They are found by how their
    shapes follow those two numbers, so their names are the model's own business."""

    def __init__(self, spec: ModelSpec, model_def: ModelDef):
        self._spec, self._model_def = spec, model_def

    @functools.cached_property
    def word_tables(self) -> list[str]:
        params = self._model_def.params
        return [
            name
            for name, axes in self._axes("words").items()
            if axes == [0] and name in params and params[name].ndim == 2
        ]

    @functools.cached_property
    def head(self) -> dict[str, list[int]]:
        """The arrays with something for each answer, and along which axes."""
        return self._axes("answers")

    @functools.cached_property
    def answer_biases(self) -> list[str]:
        """Of the last linear layer. QCG's hidden layer is as wide, but has fewer such axes."""
        counts = {}
        for path, layer in nnx.iter_modules(self._model_def.abstract):
            if isinstance(getattr(layer, "bias", None), nnx.Param):
                own = [
                    axes
                    for name, axes in self.head.items()
                    if name.startswith(f"{path_name(path)}.")
                ]
                counts[path_name((*path, "bias"))] = sum(map(len, own))
        return [
            name
            for name, count in counts.items()
            if name in self.head and count == max(counts.values())
        ]

    def _axes(self, size: str) -> dict[str, list[int]]:
        sizes = self._spec.sizes._replace(**{size: getattr(self._spec.sizes, size) + 1})
        grown = ModelDef(functools.partial(self._spec.create_model, sizes=sizes))
        before, after = (each.params | each.stats for each in (self._model_def, grown))
        changes = {
            name: np.subtract(after[name].shape, like.shape) for name, like in before.items()
        }
        return {
            name: np.flatnonzero(change).tolist()
            for name, change in changes.items()
            if change.any()
        }


def inherit_config(config: ConfigDict, parent: RunMetadata, explicit: Mapping[str, Any]) -> None:
    """Takes the parent's network, apart from dropout, which is a matter of training."""
    if parent.spec.model != config.model:
        raise UserError(
            f"init_from holds a {parent.spec.model} model, and the config is {config.model}."
        )
    # An option that is newer than the parent had its default there.
    defaults = {k: v for k, v in default_settings(config.model).items() if k in config.network}
    theirs = flatten({"network": defaults}) | flatten(parent.config)
    values = {k: v for k, v in theirs.items() if k.startswith(INHERITED) and "dropout" not in k}
    if conflicts := [key for key in values if explicit.get(key, values[key]) != values[key]]:
        listed = ", ".join(f"{key}={values[key]!r}, not {explicit[key]!r}" for key in conflicts)
        raise UserError(
            f"A run keeps the network of its init_from, which has {listed}. Leave that flag or "
            "ablation out, or start from a run that has it."
        )
    for key, value in values.items():
        assign(config, key, value)
    config.ablation = parent.config["ablation"] or ""
    if config.word_vectors == GLOVE != theirs["word_vectors"] and "word_vectors" not in explicit:
        config.word_vectors = ""  # the parent's words have no such meaning, or width
    config.levels = config.levels or tuple(parent.spec.levels)


def extend(parent: ModelSpec, wanted: ModelSpec, new_head: bool) -> ModelSpec:
    """The parent's words and answers keep their rows, and the new ones follow."""
    old, new = parent.vocabulary, wanted.vocabulary
    vocabulary = dataclasses.replace(
        old,
        words=list(dict.fromkeys([*old.words, *new.words])),
        answers=list(dict.fromkeys([*([] if new_head else old.answers), *new.answers])),
        max_tokens=max(old.max_tokens, new.max_tokens),
    )
    return dataclasses.replace(wanted, vocabulary=vocabulary)


def inherit_arrays(
    fresh: Arrays, parent: Arrays, roles: VocabularyArrays, new_head: bool
) -> Arrays:
    """Each of the parent's arrays, in the leading corner of the fresh one."""
    arrays = {}
    for name, old in parent.items():
        if new_head and name in roles.head:
            continue
        arrays[name] = np.array(fresh[name])
        if name in roles.answer_biases:
            arrays[name][:] = UNSEEN_ANSWER_BIAS
        elif name in roles.head and old.ndim > 1:
            arrays[name] *= UNSEEN_ANSWER_SCALE
        arrays[name][tuple(map(slice, old.shape))] = old
    return arrays
