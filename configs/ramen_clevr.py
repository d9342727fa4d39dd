"""RAMEN at the paper's size and with its recipe, on CLEVR unless `dataset` names other data.

    python -m universal_vqa.main --config=configs/ramen_clevr.py

`:narrow` is a model that a CPU trains in half an hour, and `:demo` takes minutes and no download.
`:ablation=no_early_fusion`, `no_late_fusion` and `mean_pooling` are the rows of Table 5.
"""

from ml_collections import ConfigDict

from universal_vqa.config import SIZES, model_config, parse_arguments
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
    if (
        parse_arguments(arguments, SIZES, model="ramen", dataset="", ablation="")["model"]
        != "ramen"
    ):
        return model_config(arguments, model="ramen", dataset="clevr")

    config = answering_defaults(arguments, model="ramen")
    config.network.update(word_width=300, question_width=512, projection_width=1024)
    config.network.update(aggregator_width=1024, classifier_width=2048, classifier_dropout=0.5)
    config.network.question_dropout = ByKind(config, 0.0, vqa1=0.5, vqa2=0.5, vqacp2=0.5)
    config.network.update(early_fusion=True, late_fusion=True, mean_pooling=False)
    config.network.update(second_pass=False, update_bias=0.0)
    config.update(loss="bce", epochs=25, batch_size=64)
    config.optimizer.update(name="adamax", rate=5e-4, clip=50.0)
    config.schedule.first_epochs = (0.5, 1.0, 1.5, 2.0)
    config.schedule.update(step_from=11, step_every=2, step_factor=0.25)
    config.word_vectors = glove_on_photographs(config)

    if config.size:  # for a CPU
        config.network.update(word_width=32, question_width=32, projection_width=64)
        config.network.update(aggregator_width=48, classifier_width=128)
        config.network.update(question_dropout=0.0, classifier_dropout=0.0)
        cpu_recipe(config)
    if config.size == "narrow":
        narrow_recipe(config, "muon", epochs=6, rate=4e-3)
        config.network.update(question_width=64, projection_width=80, aggregator_width=64)
        config.network.update(classifier_width=256, update_bias=1.5)
        config.network.second_pass = on_clevr(config, True, otherwise=False)
        config.sort_regions = on_clevr(config, True, otherwise=False)
    if config.size == "demo":
        config.network.update(word_width=16, question_width=24, projection_width=48)
        config.network.aggregator_width = 32

    apply_ablation(
        config,
        no_early_fusion={"early_fusion": False},
        no_late_fusion={"late_fusion": False},
        mean_pooling={"mean_pooling": True},
    )
    return config
