"""UpDn, with the recipe of the code of "Answer Them All!".

uvqa train --config=configs/updn.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import ByKind, answering_defaults, apply_ablation


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="updn")
    config.network.update(word_width=300, question_width=1024, width=1024)
    config.network.update(attention_dropout=0.2, classifier_dropout=0.5)
    config.update(loss="bce", epochs=30, batch_size=ByKind(config, 512, clevr=64, cogent=64))
    config.optimizer.update(name="adamax", rate=2e-3, clip=0.25)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=80, width=128)
        config.network.update(attention_dropout=0.0, classifier_dropout=0.0)
        config.epochs = {"narrow": 22, "small": 6, "demo": 5}[config.size]
        config.update(loss="softmax", batch_size=32 if config.size == "small" else 128, patience=0)
        config.optimizer.update(name="adamax", rate=1e-2, clip=5.0)
        config.schedule.update(warmup=0.03, cosine=True)
    apply_ablation(config)
    return config
