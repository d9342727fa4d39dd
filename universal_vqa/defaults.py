"""Every config key, with its default."""

from ml_collections import ConfigDict


def loop_defaults(task: str) -> ConfigDict:
    """What the training loop reads, whatever the task. `task` is a class, as MODULE:NAME."""
    config = ConfigDict()
    config.task = task
    config.dataset = ""
    config.skip_missing = False
    config.demo = ConfigDict()  # a `maker` of generated data, as MODULE:NAME, and its arguments
    config.seed = 0
    config.epochs = 25
    config.batch_size = 64  # over all devices
    config.patience = 10  # epochs without a better held-out score before stopping; 0 never stops

    config.optimizer = optimizer = ConfigDict()
    optimizer.name = "adamax"  # or adam, or sgd (with momentum 0.9)
    optimizer.rate = 5e-4
    optimizer.clip = 0.0  # on the global norm of the gradient; 0 does not clip
    optimizer.weight_decay = 0.0  # decoupled, on matrices
    optimizer.average_decay = 0.0  # evaluate a moving average of the weights; 0 does not

    # Factors of the rate, which all multiply.
    config.schedule = schedule = ConfigDict()
    schedule.first_epochs = ()  # a factor for each of the first epochs
    schedule.step_from = 0  # the first epoch that `step_factor` reaches; 0 is none
    schedule.step_every = 2
    schedule.step_factor = 0.25
    schedule.max_factor = 1.0  # where a `step_factor` above 1 stops
    schedule.warmup = 0.0  # the share of all steps over which the rate rises from zero
    schedule.cosine = False  # fall to zero at the last step
    schedule.halve_on_plateau = False  # MAC's rule, on the training loss

    # How to run. These can change when a run resumes.
    config.runtime = runtime = ConfigDict()
    runtime.precision = "auto"  # bfloat16 products on an accelerator, float32 on a CPU
    runtime.features = "auto"  # resident in device memory if they fit, else streaming
    runtime.microbatches = 1  # accumulate the gradient over this many pieces of each batch
    runtime.eval_batch_size = 256
    runtime.log_every = 100  # steps
    runtime.save_minutes = 5.0
    return config


def answering_defaults() -> ConfigDict:
    config = loop_defaults("universal_vqa.training.answering:Answering")
    config.model = ""
    config.network = ConfigDict()  # the model's `Settings`
    config.loss = "bce"  # or bce_mean, or softmax
    config.word_vectors = ""  # a GloVe text file
    config.word_pieces = ""  # a BERT checkpoint's name or folder; by default, whole words
    config.init_from = ""  # a run whose weights to start from
    config.new_head = False  # give up that run's answers, and learn only this data's

    # `dataset` can join several names with "+". An empty value follows the dataset's protocol.
    config.dataset_weights = ()  # each one's share of the batches; by default its size
    config.features = ""
    config.spatial_code = ""  # grid, position or none
    config.levels = ()  # the grids of a patch pyramid to use; by default all that were extracted
    config.train_splits = ()
    config.eval_splits = ()
    config.max_tokens = 0
    config.max_answers = 0
    config.holdout = 0.02  # the share of training images that chooses the best checkpoint
    return config


def zero_shot_defaults() -> ConfigDict:
    config = answering_defaults()
    config.task = "universal_vqa.training.zero_shot:ZeroShot"
    config.tasks = ("swa",)  # and, for the Encoder, any of mlm, mqa and itm
    config.task_weights = ConfigDict(dict.fromkeys(("mlm", "mqa", "itm", "swa"), 1.0))
    config.sources = ()  # the methods whose questions it learns from; by default all
    config.questions_per_image = 8  # drawn afresh in each epoch; 0 takes all every time
    config.samples = 0  # the most questions to learn from; 0 is all
    config.finest_grid = 0  # without `levels`, skip a pyramid's finer grids; 0 skips none
    config.word_dropout = 0.0  # the share of a question's tokens that are shown as unknown

    # Prepared datasets to score on, as NAME or NAME/SPLIT, or "none". By default, any VQAv2,
    # VQA-CP v2 and GQA. Captions of their images are left out, unless they are named below.
    config.benchmarks = ()
    config.keep_captions_of = ()
    return config
