"""A model that answers questions, learned from captions alone: the zero-shot paper's recipe.

    uvqa prepare captions --source coco/ --features pyramid
    uvqa train --config=configs/zero_shot.py
    uvqa train --config=configs/zero_shot.py:model=updn --config.features=bottom_up

`:small` is for a few thousand pictures on a laptop, and `:demo` learns from generated captions.
"""

from ml_collections import ConfigDict

from universal_vqa.caption_recipes import zero_shot


def get_config(arguments: str = "") -> ConfigDict:
    return zero_shot(arguments)
