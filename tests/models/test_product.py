"""Whichever arrangement a CPU picks for a product, its gradients are the plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from universal_vqa.layers.kernels.product import multiply


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [(3, 5, 7), (200, 30, 2), (16, 512, 520)],
    ids=["small", "many rows", "large kernel"],
)
def test_gradients_equal_those_of_a_plain_product(rows, inputs, outputs):
    rng = np.random.default_rng(0)
    shapes = (rows, inputs), (inputs, outputs), (rows, outputs)
    x, kernel, d_outputs = (rng.standard_normal(shape, np.float32) for shape in shapes)
    ours, plain = (jax.vjp(product, x, kernel)[1](d_outputs) for product in (multiply, jnp.matmul))
    for actual, expected in zip(ours, plain, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
