"""RN, with the recipe of the code of "Answer Them All!", which is RAMEN's.

uvqa train --config=configs/rn.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import answering_defaults, apply_ablation


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="rn")
    config.network.update(word_width=300, question_width=1024)
    config.network.update(pair_widths=(512, 512, 512, 512), head_widths=(512, 512))
    config.update(loss="bce", epochs=25, batch_size=64)
    config.optimizer.update(name="adamax", rate=5e-4, clip=50.0)
    config.schedule.first_epochs = (0.5, 1.0, 1.5, 2.0)
    config.schedule.update(step_from=11, step_every=2, step_factor=0.25)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=64)
        config.network.update(pair_widths=(48, 48, 48), head_widths=(128, 128))
        config.epochs = {"narrow": 22, "small": 6, "demo": 5}[config.size]
        config.update(loss="softmax", batch_size=32 if config.size == "small" else 128, patience=0)
        config.optimizer.update(name="adamax", rate=1e-2, clip=5.0)
        config.schedule.update(first_epochs=(), step_from=0, warmup=0.03, cosine=True)
    apply_ablation(config)
    return config
