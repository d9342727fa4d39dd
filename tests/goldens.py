"""Comparing a model with what its authors' code computed on fixed weights and inputs.

A translation turns the reference's arrays (weights, statistics or gradients alike) into ours.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np

from universal_vqa.layers.state import ModelDef, split
from universal_vqa.models.interface import Batch, Sizes, Targets

EXACT = {"atol": 1e-9, "rtol": 1e-9}


class Golden:
    """Use it under `jax.enable_x64`."""

    def __init__(self, path):
        self.arrays = dict(np.load(path))
        self.meta = json.loads(str(self.arrays.pop("meta")))

    def __getitem__(self, key):
        return self.arrays[key]

    def group(self, prefix):
        prefix += "/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}

    def sizes(self, words):
        return Sizes(words, self["input/features"].shape[-1], self["out/logits_eval"].shape[-1])

    def batch(self):
        tokens, features = self["input/tokens"], self["input/features"]
        boxes = self.arrays.get("input/boxes", np.zeros((*features.shape[:2], 4)))
        lengths, mask = np.full(len(tokens), tokens.shape[1]), np.ones(features.shape[:2], bool)
        return Batch(*map(jnp.asarray, (tokens, lengths, features, boxes, mask)))

    def targets(self):
        if "input/labels" in self.arrays:
            return Targets(self["input/labels"][:, None], np.ones((len(self["input/labels"]), 1)))
        scores = self["input/targets"]
        return Targets(np.broadcast_to(np.arange(scores.shape[1]), scores.shape), scores)


def linear(ours, weight, bias, widths=None):
    """From PyTorch's [out, in] matrix, cut into one kernel for each part of the input."""
    kernels = np.split(weight.T, np.cumsum(widths)[:-1]) if widths else [weight.T]
    return {f"{ours}.kernels.{i}": k for i, k in enumerate(kernels)} | {f"{ours}.bias": bias}


def gru(ours, arrays, theirs, widths=None):
    result = {}
    for direction, suffix in enumerate(["l0", "l0_reverse"]):
        for layer, side, parts in [("from_input", "ih", widths), ("from_state", "hh", None)]:
            if (weight := arrays.get(f"{theirs}.weight_{side}_{suffix}")) is not None:
                bias = arrays[f"{theirs}.bias_{side}_{suffix}"]
                result |= linear(f"{ours}.{layer}.{direction}", weight, bias, parts)
    return result


def batch_norm(ours, arrays, theirs, columns=slice(None)):
    names = {"weight": "scale", "bias": "shift", "running_mean": "mean", "running_var": "variance"}
    present = {old: new for old, new in names.items() if f"{theirs}.{old}" in arrays}
    return {f"{ours}.{new}": arrays[f"{theirs}.{old}"][columns] for old, new in present.items()}


def load(golden, create, translate):
    """A model's definition, and the reference's parameters and statistics in our layout."""
    model_def = ModelDef(create)
    arrays = translate(golden.group("param") | golden.group("stats"))
    expected = {name: like.shape for name, like in (model_def.params | model_def.stats).items()}
    assert {name: array.shape for name, array in arrays.items()} == expected
    params = {name: jnp.asarray(arrays[name]) for name in model_def.params}
    return model_def, params, {name: jnp.asarray(arrays[name]) for name in model_def.stats}


def evaluate(model_def, params, stats, batch):
    run = jax.jit(lambda params: model_def.build(params | stats)(batch))
    return run(params)


def check_parity(golden, create, translate, loss):
    """Logits in both modes, the loss, every gradient and the new running statistics."""
    model_def, params, stats = load(golden, create, translate)
    output = evaluate(model_def, params, stats, golden.batch())
    np.testing.assert_allclose(output.logits, golden["out/logits_eval"], **EXACT)

    def objective(params):
        model = model_def.build(params | stats)
        model.set_attributes(use_running_average=False, raise_if_not_found=False)
        output = model(golden.batch())
        return loss(output, golden.targets()).mean(), (output.logits, split(model)[1])

    run = jax.jit(jax.value_and_grad(objective, has_aux=True))
    (value, (logits, new_stats)), gradients = run(params)
    np.testing.assert_allclose(logits, golden["out/logits_train"], **EXACT)
    np.testing.assert_allclose(value, golden["out/loss"], **EXACT)
    expected = translate(golden.group("grad") | golden.group("new_stats"))
    for name, array in (gradients | new_stats).items():
        np.testing.assert_allclose(array, expected[name], **EXACT, err_msg=name)
    return output
