"""The Matcher, which is ours and needs `siglip` features. Its one recipe is for a laptop.

uvqa train --config=configs/matcher.py:dataset=shop
"""

from ml_collections import ConfigDict

from universal_vqa.defaults import answering_defaults, apply_ablation


def get_config(arguments: str = "") -> ConfigDict:
    config = answering_defaults(arguments, model="matcher")
    config.network.update(width=128, kinds=128, dropout=0.2)
    config.spatial_code = "none"  # anything added to a region would take it out of the shared space
    config.priming_steps = 600  # on the primer; with 0 it has only the data's own answers
    config.update(loss="softmax", epochs=10, batch_size=32, patience=0, max_tokens=16)
    config.optimizer.update(name="adam", rate=2e-3, clip=5.0)
    config.schedule.update(warmup=0.03, cosine=True)
    apply_ablation(config)
    return config
