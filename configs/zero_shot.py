"""A model that answers questions, learned from captions alone: the zero-shot paper's recipe.

    uvqa prepare captions --source coco/ --features pyramid
    uvqa train --config=configs/zero_shot.py --config.benchmarks=vqa2,gqa
    uvqa train --config=configs/zero_shot.py:model=updn --config.features=bottom_up

`:small` is for a few thousand pictures on a laptop, and `:demo` learns from generated captions.
"""

from ml_collections import ConfigDict

from universal_vqa.config import model_config
from universal_vqa.defaults import loop_defaults


def get_config(arguments: str = "") -> ConfigDict:
    config = model_config(arguments, model="encoder", dataset="captions")  # which gives its sizes
    is_encoder = config.model == "encoder"
    config.task = "zero_shot"
    config.tasks = ("swa",)  # and, for the Encoder, any of mlm, mqa and itm
    config.task_weights = {"mlm": 1.0, "mqa": 1.0, "itm": 1.0, "swa": 1.0}
    config.sources = ()  # the methods whose questions it learns from; by default all
    config.questions_per_image = 8  # drawn afresh in each epoch; 0 takes all every time
    config.samples = 0  # the most questions to learn from; 0 is all
    config.finest_grid = 0  # without `levels`, skip a pyramid's finer grids; 0 skips none
    config.word_dropout = 0.0  # the share of a question's tokens that are shown as unknown
    # Prepared datasets to score on, as NAME or NAME/SPLIT. Captions of their images are left out,
    # unless they are named in `keep_captions_of`.
    config.benchmarks = ()
    config.keep_captions_of = ()

    if not config.size:  # the paper's recipe, with nothing left of the model's own
        config.update(loss="bce", epochs=40, batch_size=256, patience=0, max_answers=90_000)
        config.optimizer.update(name="adam", rate=1e-5, clip=1.0, average_decay=0.0)
        config.schedule = loop_defaults(config.task).schedule
        config.schedule.warmup = 0.1
    if not config.size and is_encoder:
        config.tasks = ("mlm", "mqa", "itm", "swa")
        # A 16 GB chip holds pieces of 32 examples, but not the features as well.
        config.runtime.update(microbatches=8, features="streaming")

    if config.size:  # the optimiser and schedule are those of the model at that size
        config.update(max_answers=3_000, word_dropout=0.1)
    if config.size == "small":
        config.update(epochs=30, max_answers=1_000, max_tokens=14, finest_grid=3)
    if config.size == "small" and is_encoder:
        # Balanced yes/no pairs reward only a match of word and picture, which neither shows alone.
        # With Adam and the answer loss alone, a few hundred pictures leave it at chance.
        config.tasks, config.network.dropout = ("swa", "itm"), 0.1
        config.optimizer.update(name="soap", rate=3e-3)
    if config.model == "matcher":
        config.epochs = 10
    if config.size == "demo":
        config.update(epochs=16, batch_size=64, max_tokens=14)
    if config.demo:
        config.update(dataset="demo_captions", benchmarks=("demo_captions_questions",))
        config.demo.update(data="scene_captions", scenes=3_000)
    return config
