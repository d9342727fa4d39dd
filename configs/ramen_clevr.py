"""RAMEN on CLEVR, at the paper's size and with its recipe.

    python -m universal_vqa.main --config=configs/ramen_clevr.py

`:narrow` is a model that a CPU trains in an hour, and `:demo` takes minutes and no download.
`:ablation=no_early_fusion`, `no_late_fusion` and `mean_pooling` are the rows of Table 5.
"""

from ml_collections import ConfigDict

from universal_vqa.recipes import experiment


def get_config(arguments: str = "") -> ConfigDict:
    return experiment(arguments, model="ramen", dataset="clevr")
