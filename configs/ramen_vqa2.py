"""RAMEN on VQAv2 as in the paper: trained on train and val, with a submission file for test-dev.

    uvqa train --config=configs/ramen_vqa2.py

For a score without the server, add --config.train_splits=train --config.eval_splits=val.
RAMEN's values are in ramen_clevr.py.
"""

from ml_collections import ConfigDict

from universal_vqa.config import model_config


def get_config(arguments: str = "") -> ConfigDict:
    return model_config(arguments, model="ramen", dataset="vqa2")
