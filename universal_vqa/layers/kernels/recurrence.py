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
Product = Callable[[Array, Array], Array]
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
    a masked step changes nothing. The state there is not defined.
    """
    directions, (sequence, *beside) = range(len(weights)), parts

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
    ends = jnp.concatenate(
        [each[_span(loop[-1])[1]] for each, loop in zip(hidden, loops, strict=True)], -1
    )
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
        state = _advance(cell, keep, x, state[0].astype(x.dtype) @ kernel + bias, state)
        return state, state[0]

    return jax.lax.scan(step, _zeros(cell, inputs, kernel), (inputs, mask))[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(cell: Cell, inputs: Array, kernel: Array, bias: Array, mask: Array) -> Array:
    return _forward(cell, inputs, kernel, bias, mask)[0]


def _forward(cell: Cell, inputs: Array, kernel: Array, bias: Array, mask: Array) -> Any:
    """The backward pass gets each step's product and state, and computes the gates again."""
    kernel = kernel.astype(operands := product.operand_type(inputs.dtype, kernel))
    multiply: Product
    if product.belongs_on_the_left(kernel, inputs.shape[1]):
        multiply, weights = product.times_transposed, product.transpose(kernel)
    else:
        multiply, weights = product.dot, kernel

    def step(state: State, now: tuple[Array, ...]) -> tuple[State, Any]:
        x, keep = now
        from_state = multiply(state[0].astype(operands), weights) + bias
        new = product.apart(functools.partial(_advance, cell))(keep, x, from_state, state)
        return new, (new[0], from_state, state)

    hidden, *saved = _scan(step, _zeros(cell, inputs, kernel), (inputs, mask), mask)
    return hidden, (inputs, kernel, mask, *saved)


def _backward(cell: Cell, saved: Any, d_hidden: Array) -> tuple[Array, Array, Array, None]:
    inputs, kernel, mask, products, previous = saved
    multiply: Product
    if product.belongs_on_the_left(kernel, inputs.shape[1]) or not product.on_cpu():
        multiply, weights = product.times_transposed, kernel
    else:
        multiply, weights = product.dot, product.transpose(kernel)

    @product.apart
    def through_cell(d_state: State, keep: Array, d_output: Array, *arguments: Any) -> Any:
        _, pull_back = jax.vjp(functools.partial(_advance, cell, keep), *arguments)
        return pull_back((d_state[0] + d_output, *d_state[1:]))

    def step(d_state: State, now: tuple[Any, ...]) -> tuple[State, Any]:
        d_input, d_product, d_state = through_cell(d_state, *now)
        through_product = multiply(d_product.astype(kernel.dtype), weights)
        return (d_state[0] + through_product, *d_state[1:]), (d_input, d_product)

    start, steps = _zeros(cell, inputs, kernel), (mask, d_hidden, inputs, products, previous)
    d_inputs, d_products = _scan(step, start, steps, mask, reverse=True)
    d_kernel = product.kernel_gradient(*(x.astype(kernel.dtype) for x in (previous[0], d_products)))
    d_bias = upcast(d_products).sum((0, 1))
    return d_inputs, d_kernel.astype(inputs.dtype), d_bias.astype(inputs.dtype), None


_recur.defvjp(_forward, _backward)


def _zeros(cell: Cell, inputs: Array, kernel: Array) -> State:
    return (upcast(jnp.zeros((inputs.shape[1], len(kernel)), inputs.dtype)),) * cell.state_parts


def _advance(cell: Cell, keep: Array, from_input: Array, from_state: Array, state: State) -> State:
    x, h = (jnp.split(term, cell.gates, -1) for term in (from_input, from_state))
    return cell.step(x, h, state, keep)


def _scan(
    step: Callable[..., Any],
    start: State,
    steps: Any,
    mask: Bool[Array, "T B"],
    reverse: bool = False,
) -> Any:
    """The steps' stacked results. A CPU skips the steps at either end that no row takes, whose
    results are zeros. An accelerator would have to wait for that decision."""
    if not product.on_cpu():
        # A GPU launches a loop's steps one by one; unrolled, they join a single command buffer.
        return jax.lax.scan(step, start, steps, reverse=reverse, unroll=backend() == "gpu")[1]
    first, last = _span(mask)

    def turn(count: Array, carry: Any) -> Any:
        (state, results), time = carry, last - count if reverse else first + count
        state, result = step(state, jax.tree.map(lambda x: jnp.asarray(x)[time], steps))
        write = functools.partial(jax.lax.dynamic_update_index_in_dim, index=time, axis=0)
        return state, jax.tree.map(write, results, result)

    shapes = jax.eval_shape(lambda: jax.lax.scan(step, start, steps)[1])
    return jax.lax.fori_loop(
        0, last + 1 - first, turn, (start, jax.tree.map(jnp.zeros_like, shapes))
    )[1]


def _span(mask: Bool[Array, "T B"]) -> tuple[Array, Array]:
    """The first and the last step that any row takes."""
    is_taken = mask.any(1)
    return is_taken.argmax(), len(mask) - 1 - is_taken[::-1].argmax()
