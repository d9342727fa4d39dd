"""Compiles for NVIDIA cards without one, and prints a JSON line for each program.

    python benchmarks/compile.py --cards h100 t4 --models ramen mac --shapes clevr

It needs only the `cuda` extra. `kernels` is the number of launches: fusions, library calls and
copies, with a loop's body counted once a trip. Memory is what XLA plans for one card. Nothing is
autotuned, so a real card may choose other kernels for its products. cuDNN plans its fused attention
only beside a card, so attention is compiled in its plain form.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}

import jax
import numpy as np
from jax.experimental import topologies
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.random_data import SHAPES
from benchmarks.random_pictures import save_backbone, save_resnet_50, write_pictures
from benchmarks.train import set_up
from data_prep.datasets import open_release
from data_prep.features import extract
from data_prep.features.pixels import device_batch
from data_prep.features.pyramid import GRIDS, PATCH_SIZE, POOLED_SIZES
from data_prep.features.request import Request
from data_prep.prepare import prepare
from data_prep.scenes.generate import generate
from universal_vqa.checkpoints.blip_files import BLIP_VQA
from universal_vqa.checkpoints.siglip_files import SIGLIP
from universal_vqa.config import load_config
from universal_vqa.data.loader import Questions
from universal_vqa.inference.extraction import PIXEL_KINDS, Extraction, compile_regions
from universal_vqa.layers.kernels import attention, tracing_for
from universal_vqa.layers.state import Weights
from universal_vqa.models import MODELS
from universal_vqa.parallel.mesh import Mesh
from universal_vqa.training.loop import Loop
from universal_vqa.training.train import create_task


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    cores: int
    shared_kb: int  # for each core
    l2_mb: int
    memory_gb: int
    gb_per_s: int


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 228, 50, 80, 3352),
    "a100": Card("NVIDIA A100-SXM4-40GB", (8, 0), 108, 164, 40, 40, 1555),
    "t4": Card("Tesla T4", (7, 5), 40, 64, 4, 15, 320),
    "v100": Card("Tesla V100-SXM2-16GB", (7, 0), 80, 96, 6, 16, 898),
}
MESH_CARDS = 4
Program = tuple[dict[str, Any], Callable[[], Any]]  # what names it, and what lowers it

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
FREE |= {"after-all", "add-dependency"}
INSTRUCTION = re.compile(r"^\s+(?:ROOT )?\S+ = .*?[)\]}] ([a-z-]+)\((.*)$", re.MULTILINE)
COMPUTATION = re.compile(r"^(ENTRY )?(\S+) \(.*\{\n((?: .*\n)*)", re.MULTILINE)


def mesh_of(card: Card, count: int = 1) -> Mesh:
    major, minor = card.capability
    features = "feature_extension: ACCELERATED_FEATURES" if major >= 9 else ""
    description = f"""
        platform_name: "CUDA" device_description_str: "{card.name}"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
            cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
            core_count: {card.cores} fpus_per_core: {128 if major >= 9 else 64} clock_rate_ghz: 1.6
            threads_per_warp: 32 threads_per_block_limit: 1024
            threads_per_core_limit: {1024 if card.capability == (7, 5) else 2048}
            block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            registers_per_core_limit: 65536 registers_per_block_limit: 65536
            shared_memory_per_block: 49152 shared_memory_per_core: {card.shared_kb << 10}
            shared_memory_per_block_optin: {card.shared_kb - (1 if major >= 8 else 0) << 10}
            l2_cache_size: {card.l2_mb << 20} device_memory_size: {card.memory_gb << 30}
            memory_bandwidth: {card.gb_per_s * 10**9}
        }}"""
    shape = {"target_config": description, "topology": f"1x1x{count}"}
    return Mesh(topologies.get_topology_desc(platform="cuda", **shape).devices)


def count_launches(hlo: str) -> int:
    bodies = {name: body for _, name, body in COMPUTATION.findall(hlo)}

    def of_instruction(operation: str, rest: str) -> int:
        if operation == "while":
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
            return int(trips[1] if trips else 1) * count(re.findall(r"body=([^,\s]+)", rest)[0])
        if operation in ("call", "conditional"):
            return max(count(name) for name in re.findall(r"%[\w.-]+", rest) if name in bodies)
        is_free = operation in FREE or operation.endswith("-done") or "AllocateBuffer" in rest
        return 0 if is_free else 1

    def count(name: str) -> int:
        return sum(itertools.starmap(of_instruction, INSTRUCTION.findall(bodies[name])))

    return count(next(name for entry, name, _ in COMPUTATION.findall(hlo) if entry))


def shapes_on(sharding: jax.sharding.Sharding, tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def task_for(mesh: Mesh, reference: str, flags: list[str], root: Path) -> Any:
    """Its data stays on the host, and its precision is the card's."""
    with tracing_for(mesh.mesh):
        task = create_task(load_config(reference, flags), root)
    task.mesh = mesh
    return task


def lower_step(task: Any) -> Any:
    loop = Loop(task)
    constants = shapes_on(task.mesh.replicated, task.constants)
    return loop.step.lower(loop.shapes(), constants, shapes_on(task.mesh.sharded, loop.inputs[0]))


def lower_evaluation(task: Any) -> Any:
    def predict(weights: Weights, questions: Questions) -> jax.Array:
        batch = task.spec.batch(questions.rows, questions.streamed, task.dtype)
        return task.spec.apply(task.model_def.build(weights.evaluated), batch).logits.argmax(1)

    questions = shapes_on(task.mesh.sharded, task.loader.read(np.arange(task.config.batch_size)))
    return task.mesh.jit(predict).lower(Loop(task).shapes().weights, questions)


def model_programs(card: Card, model: str, shape: str, batch: int, root: Path) -> Iterator[Program]:
    def lower(function: Callable[[Any], Any], cards: int) -> Any:
        row = {"model": model, "shape": shape, "batch": batch * cards, "mode": "step"}
        experiment = set_up(row, 1, root)
        return function(
            task_for(mesh_of(card, cards), experiment.config, experiment.overrides, root)
        )

    programs = {"step": (lower_step, 1), "evaluation": (lower_evaluation, 1)}
    for program, arguments in (programs | {"mesh": (lower_step, MESH_CARDS)}).items():
        names = {"model": model, "shape": shape, "batch": batch, "program": program}
        yield names, functools.partial(lower, *arguments)


def detector_task(mesh: Mesh, root: Path) -> Any:
    if not (root / "drawn").exists():
        generate(root / "drawn", scenes=10, images=True)
        prepare(open_release("clevr", root / "drawn"), "clevr", "drawn", root)
        save_backbone(
            root / "resnet-101", (3, 4, 23, 3), (256, 512, 1024, 2048), 64, bottleneck=True
        )
    flags = [f"--config.backbone={root / 'resnet-101'}", "--config.holdout=0"]
    return task_for(mesh, "configs/detector_clevr.py:dataset=drawn", flags, root)


def extraction_of(mesh: Mesh, kind: str, root: Path) -> Extraction:
    """The ResNets have random weights, and the others are downloaded."""
    if kind == "detector":
        model_def = detector_task(mesh, root).model_def
        params, stats = jax.jit(model_def.initialize)(0)
        return Extraction(kind, "", {}, model_def, params | stats)
    origin = {"blip": BLIP_VQA, "siglip": SIGLIP}.get(kind) or save_resnet_50(root / "resnet-50")
    size = PATCH_SIZE if kind == "pyramid" else POOLED_SIZES[-1]
    return Extraction.of_kind(kind, str(origin), {"grids": GRIDS, "size": size})


def lower_extraction(mesh: Mesh, kind: str, root: Path) -> Any:
    with tracing_for(mesh.mesh):
        extraction = extraction_of(mesh, kind, root)
        size = device_batch(extraction.network, mesh.platform)
        fitted = extraction.fit(Image.new("RGB", (640, 480)))
        batch = shapes_on(mesh.sharded, jax.tree.map(lambda x: np.stack([x] * size), fitted))
        regions = compile_regions(mesh, extraction.model_def, extraction.extractor.precision)
        return regions.lower(shapes_on(mesh.replicated, extraction.arrays), batch)


def blip_programs(mesh: Mesh, root: Path) -> Iterator[Program]:
    """Of the published model, which is downloaded, at the batch sizes of configs/pretrained.py."""

    @functools.cache
    def task() -> Any:
        if not (root / "photos").exists():
            table = write_pictures(root / "photos", 2)
            extract(
                Request(prepare(open_release("custom", table), "custom", "photos", root), "blip")
            )
        flags = ["--config.holdout=0", "--config.runtime.features=streaming"]
        return task_for(mesh, "configs/pretrained.py:dataset=photos", flags, root)

    def evaluation() -> Any:
        blip, runtime = task(), task().config.runtime

        def predict(weights: Weights, frozen: Any, questions: Questions) -> jax.Array:
            model = blip.spec.assemble(
                blip.model_def.build(weights.params), frozen, runtime.precision
            )
            batch = blip.spec.batch(questions.rows, questions.streamed, blip.dtype)
            return blip.spec.rank(model, batch, 1).answers

        questions = shapes_on(
            mesh.sharded, blip.loader.read(np.zeros(runtime.eval_batch_size, int))
        )
        frozen = shapes_on(mesh.replicated, blip.frozen)
        return mesh.jit(predict).lower(Loop(blip).shapes().weights, frozen, questions)

    yield {"model": "blip", "program": "step"}, lambda: lower_step(task())
    yield {"model": "blip", "program": "evaluation"}, evaluation


def programs(
    card: Card, model: str, arguments: argparse.Namespace, root: Path
) -> Iterator[Program]:
    mesh = mesh_of(card)
    if model == "detector":
        yield {"model": model, "program": "step"}, lambda: lower_step(detector_task(mesh, root))
    if model == "blip":
        yield from blip_programs(mesh, root)
    if model in PIXEL_KINDS:
        yield {"model": model, "program": "extraction"}, lambda: lower_extraction(mesh, model, root)
    else:
        for shape in arguments.shapes:
            yield from model_programs(card, model, shape, arguments.batch, root)


def measure(lower: Callable[[], Any]) -> dict[str, Any]:
    with contextlib.redirect_stdout(sys.stderr):
        lowered = lower()
    start, compiled = time.process_time(), lowered.compile()
    plan, hlo = compiled.memory_analysis(), compiled.as_text()
    held = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return {
        "kernels": count_launches(hlo),
        "scratch_mb": round(plan.temp_size_in_bytes / 1e6),
        "memory_mb": round((held + plan.temp_size_in_bytes) / 1e6),
        "compile_cpu_s": round(time.process_time() - start),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    # `attributes` adds one small product to the detector.
    models = [*MODELS, *(kind for kind in PIXEL_KINDS if kind != "attributes")]
    parser.add_argument("--cards", nargs="+", choices=CARDS, default=["h100", "t4"])
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["clevr"])
    parser.add_argument("--programs", nargs="+", help="of step, evaluation, mesh and extraction")
    parser.add_argument("--batch", type=int, default=64, help="for each card")
    arguments, failures = parser.parse_args(), 0
    attention.FUSED_WIDTHS = range(0)
    with tempfile.TemporaryDirectory() as root:
        for card, model in itertools.product(arguments.cards, arguments.models):
            for names, lower in programs(CARDS[card], model, arguments, Path(root)):
                if arguments.programs and names["program"] not in arguments.programs:
                    continue
                try:
                    figures = measure(lower)
                except jax.errors.JaxRuntimeError as error:
                    figures, failures = {"error": str(error)[:300]}, failures + 1
                print(json.dumps({"card": card} | names | figures), flush=True)
    sys.exit(f"{failures} programs did not compile." if failures else 0)


if __name__ == "__main__":
    main()
