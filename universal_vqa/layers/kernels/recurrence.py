"""The sequential part of a recurrent layer, for any cell.

Autodiff would read and write the kernel's whole gradient at every step, to add a small product to
it. Here the backward loop only collects the gradient of each step's product, and the kernel's is
one large product after it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.kernels import backend, product
from universal_vqa.layers.precision import upcast

State = tuple[Float[Array, "B H"], ...]  # the hidden state first, then any memory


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
    if backend() != "plain":
        return _recur(cell, inputs, kernel, bias, mask)

    def step(state: State, now: tuple[Array, Array]) -> tuple[State, Array]:
        x, keep = now
        return _advance(cell, x, state[0].astype(x.dtype) @ kernel + bias, state, keep)

    return jax.lax.scan(step, _zeros(cell, inputs, kernel), (inputs, mask))[1]


def _zeros(cell: Cell, inputs: Array, kernel: Array) -> State:
    return (upcast(jnp.zeros((inputs.shape[1], len(kernel)), inputs.dtype)),) * cell.state_parts


def _advance(
    cell: Cell, from_input: Array, from_state: Array, state: State, keep: Array
) -> tuple[State, Array]:
    new = cell.update(upcast(from_input), upcast(from_state), state)
    state = tuple(jnp.where(keep[:, None], a, b) for a, b in zip(new, state, strict=True))
    return state, state[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(cell: Cell, inputs: Array, kernel: Array, bias: Array, mask: Array) -> Array:
    return _scan(cell, kernel, bias, mask, inputs, jnp.zeros_like(inputs))


def _forward(cell: Cell, inputs: Array, kernel: Array, bias: Array, mask: Array) -> Any:
    scan = functools.partial(_scan, cell, kernel, bias, mask)
    hidden, pull_back = jax.vjp(scan, inputs, jnp.zeros_like(inputs))
    return hidden, (hidden, pull_back)


def _backward(_: Cell, saved: Any, d_hidden: Array) -> tuple[Array, Array, Array, None]:
    hidden, pull_back = saved
    d_inputs, d_products = pull_back(d_hidden)
    d_kernel = product.kernel_gradient(hidden[:-1].astype(d_products.dtype), d_products[1:])
    return d_inputs, d_kernel, d_products.sum((0, 1)), None


_recur.defvjp(_forward, _backward)


def _scan(cell: Cell, kernel: Array, bias: Array, mask: Array, inputs: Array, taps: Array) -> Array:
    """`taps` are never read. Their gradient is that of the steps' products."""
    rows = inputs.shape[1]
    transposed = product.transpose(kernel) if product.belongs_on_the_left(kernel, rows) else None
    # The first step that any row takes meets a state of zeros.
    is_taken = mask.any(1)
    is_needed = is_taken & (is_taken.cumsum() > 1)

    def step(state: State, now: tuple[Array, ...]) -> tuple[State, Array]:
        x, tap, keep, needed = now
        from_state = _project(state[0].astype(x.dtype), kernel, transposed, needed, tap) + bias
        return _advance(cell, x, from_state, state, keep)

    start = _zeros(cell, inputs, kernel)
    # A GPU launches a loop's steps one by one; unrolled, they join a single command buffer.
    unroll = backend() == "gpu"
    return jax.lax.scan(step, start, (inputs, taps, mask, is_needed), unroll=unroll)[1]


@jax.custom_vjp
def _project(
    hidden: Array, kernel: Array, transposed: Array | None, needed: Array, tap: Array
) -> Array:
    if transposed is None:
        return _if_needed(needed, jnp.matmul, hidden, kernel)
    return _if_needed(needed, product.times_transposed, hidden, transposed)


def _project_forward(*arguments: Any) -> tuple[Array, tuple[Array, Array]]:
    _, kernel, _, needed, _ = arguments
    return _project(*arguments), (kernel, needed)


def _project_backward(saved: tuple[Array, Array], d_product: Array) -> tuple[Array | None, ...]:
    kernel, needed = saved
    d_hidden = _if_needed(needed, product.times_transposed, d_product, kernel)
    return d_hidden, None, None, None, d_product


_project.defvjp(_project_forward, _project_backward)


def _if_needed(needed: Array, multiply: Callable[..., Array], x: Array, kernel: Array) -> Array:
    """A CPU skips a large product that nothing depends on. An accelerator would wait to decide."""
    if not product.on_cpu() or kernel.size < product.LARGE_KERNEL:
        return multiply(x, kernel)
    zeros = jnp.zeros_like(jax.eval_shape(multiply, x, kernel))
    return jax.lax.cond(needed, multiply, lambda *_: zeros, x, kernel)
