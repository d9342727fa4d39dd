"""QCG, with its authors' recipe.

uvqa train --config=configs/qcg.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import (
    answering_defaults,
    apply_ablation,
    cpu_recipe,
    glove_on_photographs,
    narrow_recipe,
)


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="qcg")
    config.network.update(word_width=300, width=1024, edge_width=512, kernels=8, neighbours=16)
    config.network.update(classifier_width=0, dropout=0.5)  # a width of 0 is the number of answers
    config.update(loss="bce_mean", epochs=40, batch_size=64)
    config.optimizer.update(name="adam", rate=1e-4)
    config.schedule.update(step_from=31, step_every=30, step_factor=0.5)
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, width=64, edge_width=48, kernels=4, dropout=0.0)
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "soap", epochs=5)
        config.network.classifier_width = 64
    apply_ablation(config)
    return config
