"""A pretrained BLIP-VQA, adapted to your questions, your captions, or both.

    uvqa prepare custom --source shop/questions.csv --name labelled --features blip
    uvqa train --config=configs/pretrained.py --config.dataset=labelled --workdir=runs/adapted

Join several datasets with "+". The image tower stays as it is. docs/pretrained.md has the times and
scores to expect.
"""

from ml_collections import ConfigDict

from universal_vqa.config import parse_arguments
from universal_vqa.defaults import apply_ablation, loop_defaults


def get_config(arguments: str = "") -> ConfigDict:
    config = loop_defaults("adaptation")
    # The recipe is already one for a laptop, so `small` changes nothing.
    config.update(parse_arguments(arguments, ("small",), dataset="custom", ablation=""))
    config.update(model="blip", without="")
    config.base = ""  # on Hugging Face or a folder; by default, what made the dataset's features
    config.init_from = ""  # an adapted run to continue
    config.rank = 8  # of the adapters; 0 changes every weight, and wants a rate near 1e-5
    config.update(features="blip", train_splits=(), eval_splits=())
    config.questions_per_image = 12  # of each dataset, drawn afresh in each epoch; 0 takes all
    # The share of training pictures that are scored instead. It is 0.1 if no split has others.
    config.holdout = 0.0

    config.update(epochs=3, batch_size=16, patience=0)
    config.optimizer.update(name="adam", rate=1e-3, clip=1.0)
    config.schedule.update(warmup=0.05, cosine=True)
    config.runtime.update(eval_batch_size=32, log_every=25)
    apply_ablation(config)
    return config
