"""UpDn, with the recipe of the code of "Answer Them All!".

uvqa train --config=configs/updn.py:dataset=vqa2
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
    config = answering_defaults(arguments, model="updn")
    config.network.update(word_width=300, question_width=1024, width=1024)
    config.network.update(attention_dropout=0.2, classifier_dropout=0.5)
    config.update(loss="bce", epochs=30, batch_size=on_clevr(config, 64, otherwise=512))
    config.optimizer.update(name="adamax", rate=2e-3, clip=0.25)
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=80, width=128)
        config.network.update(attention_dropout=0.0, classifier_dropout=0.0)
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "soap", epochs=5)
        config.network.update(question_width=96, width=96)
    apply_ablation(config)
    return config
