"""A zero-shot run, continued on labelled questions.

    uvqa train --config=configs/finetune.py:dataset=vqa2 --config.init_from=runs/zero_shot

The run keeps its answers, and gains the new data's. On VQAv2 and GQA the paper found a new answer
layer better, so there `new_head` is true. Name the run's model if it is not the Encoder, as in
`:model=updn`. Sizes are those of the run.
"""

from ml_collections import ConfigDict

from universal_vqa.config import default_workdir, model_config
from universal_vqa.defaults import ByKind


def get_config(arguments: str = "") -> ConfigDict:
    config = model_config(arguments, model="encoder", dataset="vqa2")
    config.task = "fine_tuning"
    if not config.size:  # the paper's recipe
        config.update(epochs=10, batch_size=32)
        config.optimizer.update(name="adam", rate=5e-5)
        config.new_head = ByKind(config, False, vqa2=True, gqa=True)

    if config.demo:
        model = "" if config.model == "encoder" else f"model={config.model},"
        parent = f"configs/zero_shot.py:{model}demo"
        config.update(dataset="demo_captions_questions", epochs=1)
        config.init_from = str(default_workdir(parent))
        config.demo.update(data="scene_captions", scenes=3_000, parent=parent)
    return config
