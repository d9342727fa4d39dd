"""Fine-tunes T5 to paraphrase or translate questions, as the zero-shot paper does.

    uvqa train --config=configs/rewriter.py --config.pairs=quora.tsv --workdir=runs/paraphraser
    uvqa synthesize captions.csv --out pairs.jsonl --paraphraser runs/paraphraser

The file's columns say which of the two is taught. The paper gives no recipe, so this is a usual one
for T5. `:demo` trains a tiny T5 from nothing on generated pairs, with no download.
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import loop_defaults
from universal_vqa.recipes import parse_arguments

RECIPE = {
    "epochs": 3,
    "batch_size": 32,
    "optimizer.name": "adam",
    "optimizer.rate": 3e-4,
    "optimizer.clip": 1.0,
    "schedule.warmup": 0.05,
    "schedule.cosine": True,
}
DEMO = {
    "checkpoint": "",
    "generator": "data_prep.captions.rewriting.lessons:generated_lessons",
    "epochs": 10,
    "holdout": 0.1,
    "optimizer.rate": 1e-2,
}
TINY = {
    "width": 48,
    "heads": 4,
    "head_width": 12,
    "hidden": 96,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "dropout": 0.0,
}


def get_config(arguments: str = "") -> ConfigDict:
    size, _ = parse_arguments(arguments, ("demo",))
    config = loop_defaults("universal_vqa.training.rewriting:RewriterTraining")
    config.pairs = ""  # a CSV, TSV or JSONL file
    config.reader = "data_prep.captions.rewriting.lessons:read_lessons"
    config.generator = ""  # makes pairs when no file is given
    config.checkpoint = "google/flan-t5-base"  # on Hugging Face, a folder, or an earlier run
    config.network = ConfigDict(TINY)  # the sizes if `checkpoint` is empty
    config.max_tokens = 48  # longer pairs are left out
    config.holdout = 0.02
    for values in (RECIPE, DEMO if size else {}):
        config.lock().update_from_flattened_dict(values)
    return config
