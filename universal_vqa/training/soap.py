"""SOAP: Vyas et al., "Improving and Stabilizing Shampoo using Adam" (ICLR 2025).

    L, R     = moving averages of G G^T and G^T G, for each matrix's gradient G
    Q_L, Q_R = their eigenvectors, found again every few steps
    update   = Q_L Adam(Q_L^T G Q_R) Q_R^T

An axis that is too long to decompose is left as it is, and so a vector gets plain Adam.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

Squares = dict[str, Float[Array, "N N"]]  # for the "rows" and the "columns" of a matrix, if short


class SoapState(NamedTuple):
    steps: Int[Array, ""]
    momentum: optax.Updates
    variance: optax.Updates  # of the rotated gradient
    covariances: optax.Updates  # `Squares` for each array
    bases: optax.Updates


def soap(
    learning_rate: optax.ScalarOrSchedule,
    b1: float = 0.9,
    b2: float = 0.99,
    eps: float = 1e-8,
    refresh_every: int = 20,
    longest_axis: int = 256,
) -> optax.GradientTransformation:
    def squares(g: Array) -> Squares:
        sides = {"rows": g, "columns": g.T} if g.ndim == 2 else {}
        return {name: x @ x.T for name, x in sides.items() if 1 < len(x) <= longest_axis}

    def init(params: optax.Params) -> SoapState:
        zeros = optax.tree.zeros_like(params)
        covariances = jax.tree.map(squares, zeros)
        bases = jax.tree.map(lambda x: jnp.eye(len(x), dtype=x.dtype), covariances)
        return SoapState(jnp.zeros((), jnp.int32), zeros, zeros, covariances, bases)

    def update(
        gradients: optax.Updates, state: SoapState, params: optax.Params | None = None
    ) -> tuple[optax.Updates, SoapState]:
        count, bases = state.steps + 1, state.bases
        momentum = optax.tree.update_moment(gradients, state.momentum, b1, 1)
        rotated = jax.tree.map(_rotate, gradients, bases)
        variance = optax.tree.update_moment(rotated, state.variance, b2, 2)

        def step(m: Array, v: Array, basis: Squares) -> Array:
            adam = _rotate(m, basis) / (1 - b1**count) / (jnp.sqrt(v / (1 - b2**count)) + eps)
            return _rotate(adam, jax.tree.map(jnp.transpose, basis))

        updates = jax.tree.map(step, momentum, variance, bases)
        covariances = optax.tree.update_moment(
            jax.tree.map(squares, gradients), state.covariances, b2, 1
        )
        bases = jax.lax.cond(
            state.steps % refresh_every == 0,
            lambda: jax.tree.map(lambda x: jnp.linalg.eigh(x)[1], covariances),
            lambda: bases,
        )
        return updates, SoapState(count, momentum, variance, covariances, bases)

    scale = optax.GradientTransformation(init, update)  # type: ignore[arg-type]
    return optax.chain(scale, optax.scale_by_learning_rate(learning_rate))


def _rotate(x: Array, basis: Squares) -> Array:
    x = basis["rows"].T @ x if "rows" in basis else x
    return x @ basis["columns"] if "columns" in basis else x
