"""One model with one answer vocabulary, trained on several datasets and scored on each.

    uvqa train --config=configs/universal.py
    uvqa train --config=configs/universal.py:model=ban,dataset=vqa2+gqa --config.dataset_weights=2,1

All the datasets need features from one extractor. `:demo` mixes two generated datasets.
"""

from ml_collections import ConfigDict

from universal_vqa.config import model_config

MIXTURE = "vqa2+tdiuc+gqa+clevr"
DEMO_MIXTURE = "demo_a+demo_b"


def get_config(arguments: str = "") -> ConfigDict:
    config = model_config(arguments, model="ramen", dataset=MIXTURE)
    if config.demo:
        config.dataset = DEMO_MIXTURE
        config.demo.data = "two_palettes"
    # Equal shares: by size, TDIUC and GQA would crowd out the rest.
    config.dataset_weights = (1,) * len(config.dataset.split("+"))
    if config.dataset == MIXTURE:
        # VQAv2 usually trains on val too, and TDIUC's val repeats questions from it.
        config.train_splits, config.eval_splits = ("train",), ("val",)
    return config
