"""BAN, with its authors' recipe.

uvqa train --config=configs/ban.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import (
    ByKind,
    answering_defaults,
    apply_ablation,
    cpu_recipe,
    glove_on_photographs,
    narrow_recipe,
    on_clevr,
)


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="ban")
    config.network.update(word_width=300, width=1024, attention_width=3072, glimpses=8)
    config.network.update(dropout=0.2, key_dropout=0.5, classifier_dropout=0.5)
    config.update(loss="bce", epochs=on_clevr(config, 20, otherwise=13))
    config.batch_size = on_clevr(config, 64, otherwise=256)
    config.optimizer.update(name="adamax", clip=0.25)
    config.optimizer.rate = ByKind(config, 2e-3, vqa2=1.4e-3)  # lower for train and val together
    config.schedule.first_epochs = (0.25, 0.5, 0.75)
    config.schedule.update(step_from=11, step_every=2, step_factor=0.25)
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, width=48, attention_width=48, glimpses=2)
        config.network.update(dropout=0.0, key_dropout=0.0, classifier_dropout=0.0)
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "soap", epochs=5)
    apply_ablation(config)
    return config
