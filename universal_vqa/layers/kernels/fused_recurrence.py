"""A recurrence in Pallas, with one kernel for each time step, forward and backward.

A kernel multiplies the state by the weights and applies the cell, for both directions at once. It
writes its results into the whole sequence's arrays, so nothing is reversed, sliced or stacked.

Axes: B examples, T steps, D directions, H hidden units, G the gates side by side.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Float, Int

from universal_vqa.layers import kernels
from universal_vqa.layers.kernels.cell import Cell

SMALLEST_TILE = 16  # that the matrix units take


class Tiles(NamedTuple):
    rows: int
    units: int
    depth: int  # of the product's sum, in each turn of its loop
    warps: int
    stages: int


FORWARD, BACKWARD = Tiles(64, 16, 128, 4, 4), Tiles(64, 16, 256, 4, 4)


def is_usable(rows: int, width: int, dtype: jnp.dtype) -> bool:
    """On Hopper cards, for which the tiles were tuned."""
    fits = rows % (SMALLEST_TILE * kernels.shards()) == 0 and width % SMALLEST_TILE == 0
    is_hopper = kernels.backend() == "gpu" and int(kernels.compute_capability()) == 9
    return is_hopper and fits and dtype == jnp.bfloat16


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def recur(
    cell: Cell,
    inputs: Float[Array, "B T D G"],
    kernel: Float[Array, "D H G"],
    bias: Float[Array, "D G"],
    mask: Int[Array, "B T"],
) -> Float[Array, "B T D H"]:
    """The hidden state after each step. The second direction runs from the last step back."""
    return _forward(cell, inputs, kernel, bias, mask)[0]


def _forward(cell: Cell, inputs: Array, kernel: Array, bias: Array, mask: Array) -> Any:
    @kernels.on_each_shard
    def run(weights: tuple[Array, Array], batch: tuple[Array, Array]) -> Any:
        inputs, dtype = batch[0], batch[0].dtype
        hidden = jax.ShapeDtypeStruct((*inputs.shape[:3], kernel.shape[1]), dtype)
        zeros = jnp.zeros((len(inputs), *hidden.shape[2:]), jnp.float32)
        carry = zeros.astype(dtype), [zeros] * cell.state_parts
        results = hidden, _like(inputs), [hidden] * cell.state_parts
        return _over_time(_forward_step, cell, FORWARD, (*weights, *batch), carry, results)

    hidden, products, previous = run((kernel, bias), (inputs, mask))
    return hidden, (kernel, inputs, mask, products, previous)


def _backward(cell: Cell, saved: Any, d_hidden: Array) -> tuple[Array, Array, Array, None]:
    kernel, inputs, mask, products, previous = saved

    @kernels.on_each_shard
    def run(kernel: Array, batch: tuple) -> Any:
        inputs, d_hidden = batch[0], batch[-1]
        zeros = jnp.zeros(d_hidden[:, 0].shape, jnp.float32)
        carry = jnp.zeros_like(inputs[:, 0]), [zeros] * cell.state_parts
        results = _like(inputs), _like(inputs)
        return _over_time(_backward_step, cell, BACKWARD, (kernel, *batch), carry, results)

    d_inputs, d_products = run(kernel, (inputs, mask, products, previous, d_hidden))
    d_kernel = jnp.einsum("btdh,btdg->dhg", previous[0], d_products)
    return d_inputs, d_kernel, d_products.sum((0, 1), jnp.float32), None


recur.defvjp(_forward, _backward)


class Place(NamedTuple):
    """What one block of threads works on."""

    rows: Any
    time: Int[Array, ""]
    direction: Int[Array, ""]
    units: Any
    gates: Sequence[Any]  # those units' columns in each gate

    def read(self, sequence: Any, columns: Any) -> Array:
        return sequence[self.rows, self.time, self.direction, columns].astype(jnp.float32)

    def write(self, sequence: Any, columns: Any, values: Array) -> None:
        sequence[self.rows, self.time, self.direction, columns] = values.astype(sequence.dtype)


def _forward_step(
    cell: Cell, tiles: Tiles, at: Place, constants: Any, carry: Any, new_carry: Any, results: Any
) -> None:
    (kernel, bias, inputs, mask), (last, state_in), (new_last, state_out) = (
        constants,
        carry,
        new_carry,
    )
    hidden, products, previous = results
    own = at.rows, at.direction, at.units
    from_input, keep = [at.read(inputs, gate) for gate in at.gates], mask[at.rows, at.time] > 0
    state, biases = tuple(part[own] for part in state_in), [bias[at.direction, g] for g in at.gates]

    def add_products(turn: Array, sums: list[Array]) -> list[Array]:
        depth = pl.ds(turn * tiles.depth, tiles.depth)
        h = last[at.rows, at.direction, depth]
        weights = (kernel[at.direction, depth, gate] for gate in at.gates)
        return [total + _dot(h, w, 0) for total, w in zip(sums, weights, strict=True)]

    zeros = [jnp.zeros_like(state[0])] * cell.gates
    sums = jax.lax.fori_loop(0, kernel.shape[1] // tiles.depth, add_products, zeros)
    from_state = [total + b[None] for total, b in zip(sums, biases, strict=True)]
    new_state = cell.step(from_input, from_state, state, keep)

    new_last[own] = new_state[0].astype(new_last.dtype)
    at.write(hidden, at.units, new_state[0])
    for gate, values in zip(at.gates, from_state, strict=True):
        at.write(products, gate, values)
    for part in range(cell.state_parts):
        state_out[part][own] = new_state[part]
        at.write(previous[part], at.units, state[part])


def _backward_step(
    cell: Cell, tiles: Tiles, at: Place, constants: Any, carry: Any, new_carry: Any, results: Any
) -> None:
    kernel, inputs, mask, products, previous, d_hidden = constants
    (d_last, d_state_in), (new_d_last, d_state_out), (d_inputs, d_products) = (
        carry,
        new_carry,
        results,
    )
    own = at.rows, at.direction, at.units
    from_input, from_state = ([at.read(x, gate) for gate in at.gates] for x in (inputs, products))
    state, keep = tuple(at.read(part, at.units) for part in previous), mask[at.rows, at.time] > 0
    d_state, d_output = [part[own] for part in d_state_in], at.read(d_hidden, at.units)

    def add_product(turn: Array, total: Array) -> Array:
        depth = pl.ds(turn * tiles.depth, tiles.depth)
        weights = kernel[at.direction, at.units, depth]
        return total + _dot(d_last[at.rows, at.direction, depth], weights, 1)

    turns = kernel.shape[2] // tiles.depth
    d_state[0] += d_output + jax.lax.fori_loop(0, turns, add_product, jnp.zeros_like(d_output))
    _, pull_back = jax.vjp(functools.partial(cell.step, keep=keep), from_input, from_state, state)
    d_from_input, d_from_state, d_previous = pull_back(tuple(d_state))

    for gate, d_input, d_product in zip(at.gates, d_from_input, d_from_state, strict=True):
        at.write(d_inputs, gate, d_input)
        at.write(d_products, gate, d_product)
        new_d_last[at.rows, at.direction, gate] = d_product.astype(new_d_last.dtype)
    for part, values in zip(d_state_out, d_previous, strict=True):
        part[own] = values


def _over_time(
    step: Callable[..., None], cell: Cell, tiles: Tiles, constants: Any, carry: Any, results: Any
) -> Any:
    """Launches `step` for each time, and returns the arrays that `results` describes."""
    shapes, filled = tuple(jax.tree.leaves(results)), ()
    structure, times = jax.tree.structure(results), np.arange(shapes[0].shape[1], dtype=np.int32)
    launch = functools.partial(_launch, step, cell, tiles, structure, shapes)
    for time in times[::-1] if step is _backward_step else times:
        carry, filled = launch(time[None], constants, carry, filled)
    return filled


@functools.partial(jax.jit, static_argnums=range(5))
def _launch(
    step: Callable[..., None],
    cell: Cell,
    tiles: Tiles,
    structure: Any,
    shapes: tuple[jax.ShapeDtypeStruct, ...],
    time: Int[Array, " 1"],
    constants: Any,
    carry: Any,
    filled: Any,
) -> Any:
    """`filled` is written in place. At the first step it is empty, and the kernel makes it."""
    batch, directions, width = carry[1][0].shape
    depth = math.gcd(tiles.depth, carry[0].shape[2])
    rows, units = math.gcd(tiles.rows, batch), math.gcd(tiles.units, width)
    tiles = tiles._replace(rows=rows, units=units, depth=depth)

    def block(time: Any, constants: Any, carry: Any, _: Any, new_carry: Any, results: Any) -> None:
        first_unit, direction = pl.program_id(0) * units, pl.program_id(2)
        gates = [pl.ds(gate * width + first_unit, units) for gate in range(cell.gates)]
        now = jnp.where(direction == 0, time[0], shapes[0].shape[1] - 1 - time[0])
        at = Place(pl.ds(pl.program_id(1) * rows, rows), now, direction, gates[0], gates)
        step(cell, tiles, at, constants, carry, new_carry, results)

    first_in, first_out = 1 + len(jax.tree.leaves((constants, carry))), len(jax.tree.leaves(carry))
    return pl.pallas_call(
        block,
        out_shape=(jax.tree.map(_like, carry), jax.tree.unflatten(structure, shapes)),
        grid=(width // units, batch // rows, directions),
        input_output_aliases={
            first_in + i: first_out + i for i in range(len(jax.tree.leaves(filled)))
        },
        compiler_params=triton.CompilerParams(num_warps=tiles.warps, num_stages=tiles.stages),
        interpret=kernels.device().platform == "cpu",
        name=step.__name__.strip("_"),
    )(time, constants, carry, filled)


def _dot(x: Array, weights: Array, axis: int) -> Array:
    axes = ((1,), (axis,)), ((), ())
    return jax.lax.dot_general(x, weights, axes, preferred_element_type=jnp.float32)


def _like(x: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)
