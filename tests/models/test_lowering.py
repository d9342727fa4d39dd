"""The training step as an accelerator would get it. It is lowered, and never compiled or run."""

import re

import jax
import pytest

from universal_vqa.config import load_config
from universal_vqa.models import MODELS
from universal_vqa.training.loop import Loop
from universal_vqa.training.train import create_task

BACKENDS = {"tpu": "tpu", "cuda": "gpu"}  # by platform
# Tracing takes as long as there are layers. The scenes have too few objects for QCG to choose 16.
CHANGES = {"ban": ["glimpses=2"], "mac": ["steps=2"], "qcg": ["neighbours=4"]}


@pytest.mark.parametrize("platform", BACKENDS)
@pytest.mark.parametrize("model", MODELS)
def test_the_step_lowers_in_mixed_precision(tiny_data, monkeypatch, model, platform):
    monkeypatch.setenv("UVQA_KERNELS", BACKENDS[platform])
    changes = [
        "word_pieces=",
        "batch_size=32",
        "holdout=0",
        "max_tokens=4",
        "runtime.precision=bfloat16",
    ]
    changes += [f"network.{change}" for change in CHANGES.get(model, [])]
    config = load_config(
        f"configs/benchmark.py:model={model},dataset=tiny", [f"--config.{each}" for each in changes]
    )
    task = create_task(config, tiny_data)
    loop = Loop(task)
    state = loop.shapes()

    step = jax.export.export(loop.step, platforms=[platform])(state, task.constants, loop.inputs[0])

    code = step.mlir_module()
    assert [x.dtype for x in step.out_avals] == [x.dtype for x in jax.tree.leaves(state)]
    products = re.findall(r"stablehlo\.dot_general.* : \(tensor<\S*?x(b?f\d+)>", code)
    assert products.count("bf16") > len(products) / 2
    # Neither of the CPU's forms: a transpose kept apart, or a branch within a recurrence.
    assert "inlineable" not in code
    assert "stablehlo.case" not in code
