"""The sequential part of a recurrent layer, for any cell.

Autodiff would read and write the kernel's whole gradient at every step, to add a small product to
it. Here the backward loop only collects the gradient of each step's product, and the kernel's is
one large product after it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.kernels import backend, product
from universal_vqa.layers.kernels.cell import Cell, State
from universal_vqa.layers.precision import upcast

# From some directions, and a sequence with whatever stands beside it, to the input's term of those
# directions' gates, side by side.
Projection = Callable[..., Float[Array, "... G"]]
StateWeights = tuple[Float[Array, "H G"], Float[Array, " G"]]


def recur(
    cell: Cell,
    project: Projection,
    parts: Sequence[Array],
    weights: Sequence[StateWeights],
    mask: Bool[Array, "B T"],
    dtype: jnp.dtype,
) -> tuple[Float[Array, "B T D*H"], Float[Array, "B D*H"]]:
    """The hidden states after each step, and those with which the D directions end.

    `parts` is a sequence [B, T, ...], then what stands beside each step. All start from zeros, and
    a masked step changes nothing.
    """
    directions, (sequence, *beside) = range(len(weights)), parts
    if backend() == "gpu":
        from universal_vqa.layers.kernels import fused_recurrence  # Pallas is slow to import

        if fused_recurrence.is_usable(len(mask), len(weights[0][0]), dtype):
            inputs = project(directions, *parts).reshape(*mask.shape, len(weights), -1)
            kernel, bias = map(jnp.stack, zip(*weights, strict=True))
            states = fused_recurrence.recur(
                cell, inputs, kernel.astype(dtype), bias, jnp.int32(mask)
            )
            ends = [states[:, d - 1, d] for d in directions]
            return states.reshape(*mask.shape, -1), jnp.concatenate(ends, -1)

    def in_order(x: Array, direction: int) -> Array:
        return x.swapaxes(0, 1)[:: -1 if direction else 1]

    loops = [
        (
            project([d], in_order(sequence, d), *(part[None] for part in beside)),
            *(array.astype(dtype) for array in weights[d]),
            in_order(mask, d),
        )
        for d in directions
    ]
    run = functools.partial(_plain if backend() == "plain" else _recur, cell)
    if product.on_cpu():
        hidden = [run(*loop) for loop in loops]
    else:  # one batched loop halves the kernel launches
        hidden = list(jax.vmap(run)(*map(jnp.stack, zip(*loops, strict=True))))
    states = jnp.concatenate([hidden[0], *(each[::-1] for each in hidden[1:])], -1)
    ends = jnp.concatenate([each[-1] for each in hidden], -1)
    return states.swapaxes(0, 1).astype(dtype), ends.astype(dtype)


def _plain(
    cell: Cell,
    inputs: Float[Array, "T B G"],
    kernel: Float[Array, "H G"],
    bias: Float[Array, " G"],
    mask: Bool[Array, "T B"],
) -> Float[Array, "T B H"]:
    def step(state: State, now: tuple[Array, Array]) -> tuple[State, Array]:
        x, keep = now
        return _advance(cell, x, state[0].astype(x.dtype) @ kernel + bias, state, keep)

    return jax.lax.scan(step, _zeros(cell, inputs, kernel), (inputs, mask))[1]


def _zeros(cell: Cell, inputs: Array, kernel: Array) -> State:
    return (upcast(jnp.zeros((inputs.shape[1], len(kernel)), inputs.dtype)),) * cell.state_parts


def _advance(
    cell: Cell, from_input: Array, from_state: Array, state: State, keep: Array
) -> tuple[State, Array]:
    x, h = (jnp.split(term, cell.gates, -1) for term in (from_input, from_state))
    state = cell.step(x, h, state, keep)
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
