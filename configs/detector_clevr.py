"""The Faster R-CNN with which "Answer Them All!" finds CLEVR's objects, at the paper's size.

    uvqa prepare clevr --source CLEVR_v1.0
    uvqa train --config=configs/detector_clevr.py --workdir=runs/detector
    uvqa extract clevr --features detector --from runs/detector

`:dataset=cogent` trains on condition A alone. `:narrow` is a detector that a CPU trains in minutes,
and `:demo` trains that one on generated pictures.
"""

import dataclasses

from ml_collections import ConfigDict

from universal_vqa.config import parse_arguments
from universal_vqa.defaults import loop_defaults
from universal_vqa.vision.detector import DetectorSettings


def get_config(arguments: str = "") -> ConfigDict:
    config = loop_defaults("detection")
    config.update(parse_arguments(arguments, ("narrow", "demo"), dataset="clevr"))
    config.annotations = ""  # a MODULE:FUNCTION that reads boxes; by default, from CLEVR's scenes
    config.images = ""  # the folder of pictures, if they are not beside the questions
    config.dataset_weights = ()  # of datasets joined with "+"; by default, their sizes
    config.update(eval_splits=(), holdout=0.02)

    config.backbone = "microsoft/resnet-101"  # on Hugging Face, or a folder
    config.network = ConfigDict(dataclasses.asdict(DetectorSettings()))
    config.update(epochs=11, batch_size=4, patience=0)
    # The decay skips momentum, which would multiply the authors' 1e-4 by ten.
    config.optimizer.update(name="sgd", rate=1e-3, weight_decay=1e-3)
    config.schedule.update(step_from=6, step_every=5, step_factor=0.1)

    if config.size:  # for a CPU
        config.backbone = "microsoft/resnet-18"
        config.network.update(image_width=240, image_height=160)
        config.network.trunk_stages = 2  # a stride of 8 pixels, as small objects are 16 wide
        config.network.update(anchor_sizes=(16, 28, 48), anchor_ratios=(1.0,), proposal_width=64)
        config.network.update(training_candidates=400, training_proposals=64, candidates=400)
        config.network.update(sampled_anchors=128, sampled_proposals=32)
        config.network.update(roi_size=4, region_overlap=0.5, only_objects=True)
        config.epochs = {"narrow": 4, "demo": 2}[config.size]
        config.optimizer.update(name="adam", rate=1e-3, clip=5.0)
        config.schedule.update(step_from=0, warmup=0.05, cosine=True)
    if config.size == config.dataset == "demo":
        config.dataset = "demo_pictures"
        config.demo.update(data="drawn_scenes", scenes=500)
    return config
