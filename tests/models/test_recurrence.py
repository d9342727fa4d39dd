"""Each back end's recurrence against a plain scan."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from universal_vqa.layers.kernels import packed
from universal_vqa.layers.recurrent import GRU, LSTM


@pytest.mark.parametrize(
    ("layer", "directions", "form"),
    [(GRU, 1, "gpu"), (LSTM, 2, "gpu"), (GRU, 2, "cpu"), (LSTM, 2, "tpu")],
)
def test_states_and_gradients_equal_a_plain_scans(monkeypatch, layer, directions, form):
    rng = np.random.default_rng(0)
    graph, state = nnx.split(layer(5, 32, directions=directions, rngs=nnx.Rngs(0)))
    x, mask = rng.standard_normal((32, 4, 5), "f"), rng.random((32, 4)) < [0.7, 0.7, 0.7, 0]

    def objective(state, x):
        states, summary = nnx.merge(graph, state)(x, mask=mask)
        states *= mask[..., None]
        return jnp.sin(states * np.arange(4)[:, None]).sum() + jnp.cos(3 * summary).sum(), states

    results = []
    for kernels in (form, "plain"):
        monkeypatch.setenv("UVQA_KERNELS", kernels)
        results.append(jax.jit(jax.grad(objective, (0, 1), has_aux=True))(state, x))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *results)


@pytest.mark.parametrize(("layer", "reads_words"), [(GRU, False), (LSTM, True)])
def test_tiles_of_rows_sorted_by_length_equal_a_plain_scan(monkeypatch, layer, reads_words):
    rng, rows = np.random.default_rng(0), 3 * packed.TILE
    inputs = 5 if reads_words else [5, 3]
    graph, state = nnx.split(layer(inputs, 8, directions=2, rngs=nnx.Rngs(0)))
    assert packed.suits(rows, jnp.zeros((8, 32)), jnp.float32)
    arrays = rng.standard_normal((7, 5), "f"), rng.standard_normal((rows, 3), "f")
    tokens = rng.integers(7, size=(rows, 6))
    mask = (np.arange(6) <= rng.integers(5, size=(rows, 1))) & (rng.random((rows, 6)) < 0.8)

    def objective(state, table, beside):
        rnn = nnx.merge(graph, state)
        if reads_words:
            states, summary = rnn.read_words(table, tokens, mask, table.dtype)
        else:
            states, summary = rnn(table[tokens], beside, mask=mask)
        states *= mask[..., None]
        return jnp.sin(states * np.arange(6)[:, None]).sum() + jnp.cos(3 * summary).sum(), states

    results = []
    for kernels in ("cpu", "plain"):
        monkeypatch.setenv("UVQA_KERNELS", kernels)
        results.append(jax.jit(jax.grad(objective, (0, 1, 2), has_aux=True))(state, *arrays))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, rtol=1e-4), *results)


def test_tiles_on_two_devices_equal_those_on_one():
    program = """
import jax, numpy as np
from flax import nnx
from universal_vqa.layers.recurrent import GRU
from universal_vqa.parallel.mesh import Mesh

graph, state = nnx.split(GRU(3, 4, rngs=nnx.Rngs(0)))
rng = np.random.default_rng(0)
x, mask = rng.standard_normal((128, 5, 3), "f"), np.arange(5) <= rng.integers(5, size=(128, 1))
gradient = jax.grad(lambda s, x: (nnx.merge(graph, s)(x, mask=mask).summary ** 2).sum(), (0, 1))
meshes = Mesh(), Mesh(jax.devices()[:1])
found = [m.jit(gradient)(m.replicate(state), jax.device_put(x, m.sharded)) for m in meshes]
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *found)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_the_plain_form_takes_forward_derivatives(monkeypatch):
    monkeypatch.setenv("UVQA_KERNELS", "plain")
    gru, x = GRU(2, 3, rngs=nnx.Rngs(0)), jnp.ones((1, 4, 2))

    def summary(x):
        return gru(x, mask=np.ones((1, 4), bool)).summary

    np.testing.assert_allclose(
        *jax.jit(lambda x: (jax.jacfwd(summary)(x), jax.jacrev(summary)(x)))(x), atol=1e-6
    )
