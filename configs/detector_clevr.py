"""The Faster R-CNN with which "Answer Them All!" finds CLEVR's objects, at the paper's size.

    uvqa prepare clevr --source CLEVR_v1.0
    uvqa train --config=configs/detector_clevr.py --workdir=runs/detector
    uvqa extract clevr --features detector --from runs/detector

`:dataset=cogent` trains on condition A alone. `:narrow` is a detector that a CPU trains in minutes,
and `:demo` trains that one on generated pictures.
"""

import dataclasses

from ml_collections import ConfigDict

from universal_vqa.defaults import loop_defaults
from universal_vqa.recipes import parse_arguments
from universal_vqa.vision.detector import DetectorSettings

PUBLISHED = {
    "epochs": 11,
    "batch_size": 4,
    "patience": 0,
    "optimizer.name": "sgd",
    "optimizer.rate": 1e-3,
    "optimizer.weight_decay": 1e-3,  # it skips momentum, which would multiply their 1e-4 by ten
    "schedule.step_from": 6,
    "schedule.step_every": 5,
    "schedule.step_factor": 0.1,
}
NARROW = {
    "backbone": "microsoft/resnet-18",
    "epochs": 4,
    "optimizer.name": "adam",
    "optimizer.rate": 1e-3,
    "optimizer.clip": 5.0,
    "schedule.step_from": 0,
    "schedule.warmup": 0.05,
    "schedule.cosine": True,
    "network.image_width": 240,
    "network.image_height": 160,
    "network.trunk_stages": 2,  # a stride of 8 pixels, as small objects are 16 wide
    "network.anchor_sizes": (16, 28, 48),
    "network.anchor_ratios": (1.0,),
    "network.proposal_width": 64,
    "network.roi_size": 4,
    "network.training_candidates": 400,
    "network.training_proposals": 64,
    "network.sampled_anchors": 128,
    "network.sampled_proposals": 32,
    "network.candidates": 400,
    "network.region_overlap": 0.5,
}
DEMO = {"epochs": 2}
DEMO_DATA = {"maker": "data_prep.scenes.labels:drawn_scenes", "scenes": 500}


def get_config(arguments: str = "") -> ConfigDict:
    size, chosen = parse_arguments(arguments, ("narrow", "demo"), dataset="clevr")
    config = loop_defaults("universal_vqa.training.detection:Detection")
    config.backbone = "microsoft/resnet-101"  # on Hugging Face, or a folder
    config.network = ConfigDict(dataclasses.asdict(DetectorSettings()))
    config.annotations = "data_prep.scenes.labels:scene_annotations"
    config.dataset = chosen["dataset"]  # several can be joined with "+"
    config.images = ""  # the folder of pictures, if they are not beside the questions
    config.dataset_weights = ()  # each one's share of the batches; by default, its size
    config.eval_splits = ()
    config.holdout = 0.02
    if (size, config.dataset) == ("demo", "demo"):
        config.dataset, config.demo = "demo_pictures", ConfigDict(DEMO_DATA)
    for values in (PUBLISHED, NARROW if size else {}, DEMO if size == "demo" else {}):
        config.lock().update_from_flattened_dict(values)
    return config
