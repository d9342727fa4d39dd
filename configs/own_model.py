"""Where a model from outside starts: `benchmark.py:model=MODULE:CLASS`.

Its sizes are its constructor's defaults, and `--config.network.NAME=VALUE` changes one.
"""

from ml_collections import ConfigDict

from universal_vqa import plugins
from universal_vqa.defaults import answering_defaults, apply_ablation, cpu_recipe
from universal_vqa.models import default_settings


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="")
    plugins.allow_named(config.model)
    config.network.update(default_settings(config.model))
    config.update(loss="bce", epochs=25, batch_size=64)
    config.optimizer.update(name="adam", rate=3e-4, clip=5.0)
    config.schedule.update(warmup=0.03, cosine=True)

    if config.size:  # for a CPU
        cpu_recipe(config)
        config.optimizer.update(name="adam", rate=3e-3)
    apply_ablation(config)
    return config
