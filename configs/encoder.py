"""The zero-shot paper's Encoder, with that paper's recipe for learning from labels.

uvqa train --config=configs/encoder.py:dataset=vqa2
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import answering_defaults, apply_ablation, cpu_recipe


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="encoder")
    config.network.update(width=768, heads=12, layers=8, position_codes=True)
    config.network.update(dropout=0.1, init_std=0.02)
    config.word_pieces = "google-bert/bert-base-uncased"
    config.spatial_code = "none"  # it embeds the boxes itself
    config.update(loss="bce", epochs=10, batch_size=32)
    config.optimizer.update(name="adam", rate=5e-5, clip=1.0)
    config.schedule.warmup = 0.1
    config.runtime.cpu_microbatch = 0 if config.size else 8

    if config.size:  # for a CPU
        config.network.update(width=48, heads=4, layers=2, dropout=0.0)
        config.network.init_std = 0.15  # from less, attention stays even and never finds an object
        config.word_pieces = ""
        cpu_recipe(config)
        config.optimizer.update(name="adam", rate=2e-3, clip=1.0)
    if config.size == "demo":
        config.network.position_codes = False  # scene features hold their own boxes
    apply_ablation(config, no_position_codes={"position_codes": False})
    return config
