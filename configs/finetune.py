"""A zero-shot run, continued on labelled questions.

    uvqa train --config=configs/finetune.py:dataset=vqa2 --config.init_from=runs/zero_shot

The answer head is new, which the paper found better; `--config.new_head=false` keeps the old one.
Name the run's model if it is not the Encoder, as in `:model=updn`. Sizes are those of the run.
"""

from ml_collections import ConfigDict

from universal_vqa.caption_recipes import finetune


def get_config(arguments: str = "") -> ConfigDict:
    return finetune(arguments)
