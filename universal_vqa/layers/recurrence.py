"""The sequential part of a recurrent layer, for any cell."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.mode import widen
from universal_vqa.layers.product import kernel_gradient

State = tuple[Float[Array, "B H"], ...]  # the hidden state first, then any memory

# On a CPU, weights narrower than this stay in the cache, and deferring their gradient is a loss.
DEFER_FROM_WIDTH = 512


class Cell(NamedTuple):
    # From the input's share of the gates, the hidden state's share and the state, to the next one.
    update: Callable[[Float[Array, "B G"], Float[Array, "B G"], State], State]
    state_parts: int


def recur(
    cell: Cell,
    inputs: Float[Array, "T B G"],
    kernel: Float[Array, "H G"],
    bias: Float[Array, " G"],
    mask: Bool[Array, "T B"],
) -> Float[Array, "T B H"]:
    """The hidden state after each step, from a state of zeros. A masked step changes nothing."""
    kernel, bias = kernel.astype(inputs.dtype), bias.astype(inputs.dtype)
    if jax.default_backend() == "cpu" and len(kernel) < DEFER_FROM_WIDTH:
        return _scan(cell, inputs, kernel, jnp.broadcast_to(bias, (len(inputs), *bias.shape)), mask)
    return _scan_deferring(cell, inputs, kernel, jnp.broadcast_to(bias, inputs.shape), mask)


def _scan(cell: Cell, inputs: Array, kernel: Array, biases: Array, mask: Array) -> Array:
    def step(state: State, now: tuple[Array, Array, Array]) -> tuple[State, Array]:
        x, bias, keep = now
        new = cell.update(widen(x), widen(state[0].astype(x.dtype) @ kernel + bias), state)
        state = tuple(jnp.where(keep[:, None], a, b) for a, b in zip(new, state, strict=True))
        return state, state[0]

    start = (widen(jnp.zeros((inputs.shape[1], len(kernel)), inputs.dtype)),) * cell.state_parts
    # A GPU launches a loop's steps one by one; unrolled, they join a single command buffer.
    unroll = jax.default_backend() == "gpu"
    return jax.lax.scan(step, start, (inputs, biases, mask), unroll=unroll)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scan_deferring(cell: Cell, inputs: Array, kernel: Array, biases: Array, mask: Array) -> Array:
    """`_scan`, with the kernel's gradient as one large product after the backward loop.

    Autodiff would read and write the whole matrix at every step to add a small product to it. The
    gradient of a bias of one's own for each step and example is that of the step's product.
    """
    return _scan(cell, inputs, kernel, biases, mask)


def _forward(cell: Cell, inputs: Array, kernel: Array, biases: Array, mask: Array) -> Any:
    hidden, pull_back = jax.vjp(lambda x, b: _scan(cell, x, kernel, b, mask), inputs, biases)
    return hidden, (hidden, pull_back)


def _backward(_: Cell, saved: Any, d_hidden: Array) -> tuple[Array, Array, Array, None]:
    hidden, pull_back = saved
    d_inputs, d_products = pull_back(d_hidden)
    rows, d_rows = (x.reshape(-1, x.shape[-1]) for x in (hidden[:-1], d_products[1:]))
    return d_inputs, kernel_gradient(rows.astype(d_rows.dtype), d_rows), d_products, None


_scan_deferring.defvjp(_forward, _backward)
