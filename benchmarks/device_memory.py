"""A device's memory in one step of the published Encoder's pre-training, as XLA plans it.

    python benchmarks/device_memory.py --microbatches 8 1

The step is compiled for the default device from shapes alone: no weight is made and no step runs.
Questions and captions are as long as a caption may be, and features are streamed.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import jax

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from benchmarks.random_data import SHAPES, prepare_random
from universal_vqa.config import load_config
from universal_vqa.tasks.zero_shot import MAX_CAPTION_TOKENS
from universal_vqa.training.loop import Loop
from universal_vqa.training.train import create_task

CONFIG = "configs/zero_shot.py"
SHAPE = SHAPES["captions"]._replace(tokens=MAX_CAPTION_TOKENS, images=64)


def planned_bytes(loop: Loop) -> list[int]:
    """The step's inputs, which are the state and a batch; its scratch space; and all of it."""
    feed = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=loop.mesh.sharded), loop.inputs[0]
    )
    plan = loop.step.lower(loop.shapes(), None, feed).compile().memory_analysis()
    inputs, scratch = plan.argument_size_in_bytes, plan.temp_size_in_bytes
    outputs = plan.output_size_in_bytes - plan.alias_size_in_bytes  # the rest overwrite inputs
    return [inputs, scratch, inputs + scratch + outputs]


def create_loop(root: Path, microbatches: int, precision: str) -> Loop:
    values = {
        "dataset": prepare_random(root, SHAPE, 0),
        "holdout": 0,
        "word_pieces": "",  # the random text has as many words as BERT has pieces
        "runtime.features": "streaming",
        "runtime.microbatches": microbatches,
        "runtime.precision": precision,
    }
    config = load_config(CONFIG, [f"--config.{key}={value}" for key, value in values.items()])
    with contextlib.redirect_stdout(sys.stderr):
        return Loop(create_task(config, root))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    recipe = load_config(CONFIG).runtime.microbatches
    parser.add_argument("--microbatches", type=int, nargs="+", default=[recipe])
    parser.add_argument("--precision", choices=["bfloat16", "float32"], default="bfloat16")
    arguments = parser.parse_args()
    print(f"Compiled for {jax.devices()[0].device_kind}, in {arguments.precision}.\n")
    print("| Parameters | Batch | Microbatches | Inputs | Scratch | Total |\n|" + "---:|" * 6)
    with tempfile.TemporaryDirectory() as root:
        for pieces in arguments.microbatches:
            loop = create_loop(Path(root), pieces, arguments.precision)
            sizes = (f"{size / 1e9:.1f} GB |" for size in planned_bytes(loop))
            print(f"| {loop.parameters:,} | {loop.config.batch_size} | {pieces} |", *sizes)


if __name__ == "__main__":
    main()
