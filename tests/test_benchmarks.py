"""The bookkeeping of the speed table. Nothing here is timed."""

import json
import sys

import jax
import jax.numpy as jnp

from benchmarks import table
from benchmarks.command import measure_python
from benchmarks.floor import count_operations
from benchmarks.markdown import tables


def printing(row):
    return [sys.executable, "-c", f"print('noise'); print({json.dumps(row)!r})"]


def test_a_job_runs_until_it_has_succeeded_on_this_device(tmp_path):
    path, failing = tmp_path / "rows.jsonl", [sys.executable, "-c", "print('{}'); exit(1)"]
    assert table.run_missing({"a": failing, "b": printing({"try": 1})}, path, "cpu") == ["a"]

    again = dict.fromkeys("ab", printing({"try": 2}))
    for device, expected in {"cpu": {"a": 2, "b": 1}, "H100": {"a": 2, "b": 2}}.items():
        assert table.run_missing(again, path, device) == []
        assert {row["job"]: row["try"] for row in table.read_rows(path, device)} == expected


def test_a_commands_peak_memory_is_its_own():
    """This process holds JAX, which is over 100 MB."""
    idle, busy = (measure_python("-c", f"b'x' * {size}").peak_mb for size in (1, 200_000_000))
    assert idle < 80
    assert 200 < busy < 280


def test_the_ratio_is_to_the_peers_best_mode():
    ours = {"batch": 64, "floor_share": 0.25, "peak_mb": 900, "device_peak_mb": 700}
    figures = {
        "peer-eager": {"ms": 9},
        "peer-graph": {"ms": 3, "peak_mb": 2000},
        "step": ours | {"ms": 2},
        "streaming": ours | {"ms": 2.5, "peak_mb": 1000},
    }
    rows = [row | {"model": "rn", "job": f"rn/vqa2/64/{mode}"} for mode, row in figures.items()]
    assert "| rn | vqa2 | 64 | 3 | 2 | 1.50 | 25% | 80% | 2,000 | 1,000 | 700 |" in tables(rows)


def test_the_floor_counts_every_turn_of_a_loop_and_no_unused_product():
    def function(x, kernel):
        _ = kernel @ kernel
        return jax.lax.scan(lambda x, _: (x @ kernel, None), x, length=7)[0]

    jaxpr = jax.make_jaxpr(function)(jnp.ones((3, 5)), jnp.ones((5, 5))).jaxpr
    assert count_operations(jaxpr) == 7 * 2 * 3 * 5 * 5
