"""The least time that a training step could take on this device.

It is the step's matrix products at the speed of one large product, plus one reading and one
writing of the weights, their gradient and the optimiser's moments at the speed of the memory.
"""

import math
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from universal_vqa.layers.kernels.product import on_cpu
from universal_vqa.layers.precision import choose_precision
from universal_vqa.training.step import TrainState


def floor_ms(step: Jaxpr, state: TrainState) -> float:
    moved = 2 * sum(array.nbytes for array in jax.tree.leaves((state, state.weights.params)))
    return 1000 * (count_operations(step) / _operations_per_s() + moved / _bytes_per_s())


def count_operations(jaxpr: Jaxpr) -> int:
    """Of the products whose results are used. XLA's own count takes a loop for one turn."""
    return _in_body(dce_jaxpr(jaxpr, True)[0])


def _in_body(jaxpr: Jaxpr) -> int:
    return sum(map(_in_equation, jaxpr.eqns))


def _in_equation(equation: JaxprEqn) -> int:
    if equation.primitive.name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        left, result = (each[0].aval.shape for each in (equation.invars, equation.outvars))  # type: ignore[attr-defined]
        return 2 * math.prod(result) * math.prod(left[axis] for axis in summed)
    dearest_branch = max(map(_in_body, jaxprs_in_params(equation.params)), default=0)
    return dearest_branch * _turns(equation)


def _turns(equation: JaxprEqn) -> int:
    if equation.primitive.name == "while":  # a CPU's recurrence, whose last result is stacked
        return equation.outvars[-1].aval.shape[0]  # type: ignore[attr-defined]
    return equation.params.get("length", 1)


def _operations_per_s() -> float:
    side = 2048 if on_cpu() else 8192
    x = jnp.full((side, side), 1 / side, choose_precision("auto"))
    summed_in = jnp.float32 if on_cpu() else None  # which XLA's bfloat16 kernel needs there
    square = jax.jit(lambda x: jnp.dot(x, x, preferred_element_type=summed_in).astype(x.dtype))
    return 2 * side**3 / _best_seconds(square, x)


def _bytes_per_s() -> float:
    x = jnp.zeros(1 << (26 if on_cpu() else 28))
    return 2 * x.nbytes / _best_seconds(jax.jit(lambda x: x + 1, donate_argnums=0), x)


def _best_seconds(function: Callable[[Any], Any], x: Any) -> float:
    def call() -> None:
        nonlocal x
        x = function(x).block_until_ready()

    return min(timeit.repeat(call, number=1, repeat=4))
