"""Each back end's recurrence against a plain scan."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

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


def test_the_plain_form_takes_forward_derivatives(monkeypatch):
    monkeypatch.setenv("UVQA_KERNELS", "plain")
    gru, x = GRU(2, 3, rngs=nnx.Rngs(0)), jnp.ones((1, 4, 2))

    def summary(x):
        return gru(x, mask=np.ones((1, 4), bool)).summary

    np.testing.assert_allclose(
        *jax.jit(lambda x: (jax.jacfwd(summary)(x), jax.jacrev(summary)(x)))(x), atol=1e-6
    )
