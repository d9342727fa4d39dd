"""MAC, with its authors' recipe.

uvqa train --config=configs/mac.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import (
    ByKind,
    answering_defaults,
    apply_ablation,
    cpu_recipe,
    glove_on_photographs,
    narrow_recipe,
)


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="mac")
    config.network.update(word_width=300, question_width=256, steps=12)
    config.network.update(dropout=0.15, question_dropout=0.08, blank=False)
    # Its code has one right answer for each question, and these datasets have several.
    config.loss = ByKind(config, "softmax", vqa1="bce", vqa2="bce", cvqa="bce", vqacp2="bce")
    config.update(epochs=25, batch_size=64)
    config.optimizer.update(name="adam", rate=1e-4, clip=8.0, average_decay=0.999)
    config.schedule.halve_on_plateau = True
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=32, steps=4)
        config.network.update(dropout=0.0, question_dropout=0.0)
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "soap", epochs=6, rate=8e-3, curriculum=0)
        config.network.update(steps=6, blank=True)
    if config.size == "demo":
        narrow_recipe(config, "soap", epochs=3, curriculum=0)
        config.batch_size = 128
        config.network.update(question_width=24, steps=3, blank=True)
    apply_ablation(config)
    return config
