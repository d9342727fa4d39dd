"""Any cell of the comparison in "Answer Them All!", with that model's published recipe.

    uvqa train --config=configs/benchmark.py:model=ban,dataset=vqa2

`,narrow` and `,demo` shrink the model for a CPU. The values are in the model's own file, such as
ban.py; RAMEN's are in ramen_clevr.py, and those of `model=MODULE:CLASS` in own_model.py.
"""

from ml_collections import ConfigDict

from universal_vqa.config import model_config


def get_config(arguments: str = "") -> ConfigDict:
    return model_config(arguments, model="ramen", dataset="clevr")
