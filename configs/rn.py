"""RN, with the recipes of "Answer Them All!": RAMEN's, and on CLEVR a slow ramp.

uvqa train --config=configs/rn.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import (
    answering_defaults,
    apply_ablation,
    cpu_recipe,
    glove_on_photographs,
    narrow_recipe,
    on_clevr,
)


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="rn")
    config.network.update(word_width=300, question_width=1024)
    config.network.update(pair_widths=(512, 512, 512, 512), head_widths=(512, 512))
    # On CLEVR it stalls near 65% unless the rate starts low and doubles every tenth epoch.
    config.loss = on_clevr(config, "softmax", otherwise="bce")
    config.epochs = on_clevr(config, 63, otherwise=25)
    config.patience = on_clevr(config, 0, otherwise=10)
    config.batch_size = on_clevr(config, 128, otherwise=64)
    config.optimizer.update(name=on_clevr(config, "adam", otherwise="adamax"), clip=50.0)
    config.optimizer.rate = on_clevr(config, 5e-6, otherwise=5e-4)
    config.schedule.first_epochs = on_clevr(config, (), otherwise=(0.5, 1.0, 1.5, 2.0))
    config.schedule.update(step_from=11, step_every=on_clevr(config, 10, otherwise=2))
    config.schedule.update(step_factor=on_clevr(config, 2.0, otherwise=0.25), max_factor=100.0)
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=64)
        config.network.update(pair_widths=(48, 48, 48), head_widths=(128, 128))
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "muon", epochs=5)
        config.network.update(question_width=96, pair_widths=(64, 48, 48))
    apply_ablation(config)
    return config
