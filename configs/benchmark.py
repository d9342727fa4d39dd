"""Any cell of the comparison in "Answer Them All!", with that model's published recipe.

    uvqa train --config=configs/benchmark.py:model=ban,dataset=vqa2

`,narrow` and `,demo` shrink the model for a CPU.
"""

from ml_collections import ConfigDict

from universal_vqa.recipes import experiment


def get_config(arguments: str = "") -> ConfigDict:
    return experiment(arguments, model="ramen", dataset="clevr")
