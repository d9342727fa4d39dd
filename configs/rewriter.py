"""Fine-tunes T5 to paraphrase or translate questions, as the zero-shot paper does.

    uvqa train --config=configs/rewriter.py --config.pairs=quora.tsv --workdir=runs/paraphraser
    uvqa synthesize captions.csv --out pairs.jsonl --paraphraser runs/paraphraser

The file's columns say which of the two is taught. The paper gives no recipe, so this is a usual one
for T5. `:demo` trains a tiny T5 from nothing on generated pairs, with no download.
"""

from ml_collections import ConfigDict

from universal_vqa.config import parse_arguments
from universal_vqa.defaults import loop_defaults


def get_config(arguments: str = "") -> ConfigDict:
    config = loop_defaults("rewriting")
    config.size = parse_arguments(arguments, ("demo",))["size"]
    config.pairs = ""  # a CSV, TSV or JSONL file
    config.max_tokens = 48  # longer pairs are left out
    config.checkpoint = "google/flan-t5-base"  # on Hugging Face, a folder, or an earlier run
    config.network = ConfigDict()  # the sizes if `checkpoint` is empty
    config.network.update(width=48, heads=4, head_width=12, hidden=96, dropout=0.0)
    config.network.update(encoder_layers=1, decoder_layers=2)
    config.update(epochs=3, batch_size=32, holdout=0.02)
    config.optimizer.update(name="adam", rate=3e-4, clip=1.0)
    config.schedule.update(warmup=0.05, cosine=True)

    if config.size == "demo":
        config.update(checkpoint="", epochs=10, holdout=0.1)
        config.optimizer.rate = 1e-2
    return config
