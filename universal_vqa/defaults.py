"""Every config key, with its default."""

from typing import Any

from ml_collections import ConfigDict, FieldReference

from universal_vqa.config import SIZES, parse_arguments
from universal_vqa.errors import UserError, choose
from universal_vqa.text.word_vectors import GLOVE

WITHOUT = {"question_only": "image", "image_only": "question"}  # ablations of any model


def loop_defaults(task: str) -> ConfigDict:
    """What the training loop reads, whatever the task. `task` can be a MODULE:CLASS."""
    config = ConfigDict()
    config.task = task
    config.dataset = ""
    config.size = ""  # the argument that shrank it, if any
    config.skip_missing = False
    config.demo = ConfigDict()  # the `data` to generate, and the number of `scenes`
    config.seed = 0
    config.epochs = 25
    config.epoch_share = 1.0  # of the data in each epoch, to scale a recipe's time and its schedule
    config.minutes = 0.0  # if given, `epoch_share` becomes what these devices do in that time
    config.batch_size = 64  # over all devices
    config.patience = 10  # epochs without a better held-out score before stopping; 0 never stops

    config.optimizer = optimizer = ConfigDict()
    optimizer.name = "adamax"  # any of optax's, or MODULE:FUNCTION; sgd has momentum 0.9
    optimizer.options = ConfigDict()  # its other arguments, such as b1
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
    schedule.epochs = 0  # the length that `warmup` and `cosine` refer to; by default `epochs`
    schedule.cosine = False  # fall to zero at the last step
    schedule.hold = 0.0  # the share of all steps before that fall begins
    schedule.halve_on_plateau = False  # MAC's rule, on the training loss

    # How to run. These can change when a run resumes.
    config.runtime = runtime = ConfigDict()
    runtime.precision = "auto"  # bfloat16 products where the device has them, else float32
    runtime.features = "auto"  # resident in device memory if they fit, else streaming
    runtime.microbatches = 1  # accumulate the gradient over this many pieces of each batch
    runtime.cpu_microbatch = 0  # on a CPU, pieces of this many examples instead, to fit its cache
    runtime.cpu_device_rows = 0  # `uvqa train` makes each core a device, with a multiple of these
    runtime.eval_batch_size = 256
    runtime.log_every = 100  # steps
    runtime.save_minutes = 5.0
    return config


def answering_defaults(arguments: str, *, model: str) -> ConfigDict:
    """What a model's own file starts from. `model` is that file's; an empty one allows any."""
    config = loop_defaults("answering")
    config.update(parse_arguments(arguments, SIZES, model=model, dataset="clevr", ablation=""))
    if model and config.model != model:
        raise UserError(f"This config is {model}'s. Use configs/benchmark.py:model={config.model}.")
    if config.size == config.dataset == "demo":
        config.demo.update(data="scene_questions", scenes=17_000)
    config.dataset_kind = config.dataset  # such as vqa2; a run reads it from the prepared data
    config.network = ConfigDict()  # the arguments of the model's constructor
    config.without = ""  # the input that it is never shown: image or question
    config.loss = "bce"  # or bce_mean, softmax, or MODULE:FUNCTION
    config.word_vectors = ""  # a GloVe text file, a folder or hub name with glove.6B.zip, or none
    config.word_pieces = ""  # a BERT checkpoint's name or folder; by default, whole words
    config.init_from = ""  # a run whose weights to start from
    config.new_head = False  # give up that run's answers, and learn only this data's

    # `dataset` can join several names with "+". An empty value follows the dataset's protocol.
    config.dataset_weights = ()  # each one's share of the batches; by default its size
    config.curriculum = 0.0  # the share of all steps, at the start, on the images of fewest regions
    config.features = ""
    config.spatial_code = ""  # grid, position, ground or none
    config.sort_regions = False  # from left to right
    config.levels = ()  # the grids of a patch pyramid to use; by default all that were extracted
    config.train_splits = ()  # each as SPLIT, or as DATASET/SPLIT
    config.eval_splits = ()
    config.max_tokens = 0
    config.max_answers = 0
    # The share of training images that chooses the best checkpoint. A slice of a small dataset
    # would choose by chance, so there the last one counts.
    config.holdout = 0.0 if config.size == "small" else 0.02
    return config


def cpu_recipe(config: ConfigDict) -> None:
    """How a model that is shrunk for a CPU trains, in the place of its published recipe."""
    config.epochs = {"narrow": 22, "small": 6, "demo": 5}[config.size]
    config.batch_size = 32 if config.size == "small" else 128
    config.update(loss="softmax", patience=0, word_vectors="")
    config.optimizer.update(name="adamax", rate=1e-2, clip=5.0, average_decay=0.0)
    config.schedule.update(first_epochs=(), step_from=0, halve_on_plateau=False)
    config.schedule.update(warmup=0.03, cosine=True)


def narrow_recipe(
    config: ConfigDict, optimizer: str, *, epochs: int, rate: float = 6e-3, curriculum: float = 0.35
) -> None:
    """What takes a shrunken model to a good score on CLEVR soonest."""
    config.update(epochs=epochs, batch_size=256)
    config.runtime.cpu_device_rows = 64
    config.optimizer.update(name=optimizer, rate=rate, clip=2.0, weight_decay=0.02)
    if curriculum:  # and the rate is held for the hard questions that follow it
        config.curriculum, config.schedule.hold = on_clevr(config, curriculum, otherwise=0.0), 0.5
    config.spatial_code = on_clevr(config, "ground", otherwise="")


def apply_ablation(config: ConfigDict, **ablations: dict[str, Any]) -> None:
    """Does what the config's `ablation` says: hides an input, or changes the network as given."""
    if config.ablation in WITHOUT:
        config.without = WITHOUT[config.ablation]
    elif config.ablation:
        every: dict[str, Any] = dict.fromkeys(WITHOUT) | ablations
        config.network.update(choose(every, config.ablation, f"ablation of {config.model} named"))


class ByKind(FieldReference):
    """A value that follows the kind of dataset, whatever its name, until another is assigned.

    In a mixture, the first dataset that has a value of its own decides.
    """

    def __init__(self, config: ConfigDict, usual: Any, **by_kind: Any):
        super().__init__(usual)
        self._kinds, self._by_kind = config.get_ref("dataset_kind"), by_kind

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)  # a copy of its base class keeps only that class's fields

    def get(self) -> Any:
        kinds = [kind for kind in self._kinds.get().split("+") if kind in self._by_kind]
        return self._by_kind[kinds[0]] if kinds else super().get()

    def set(self, value: Any, type_safe: bool = True) -> None:
        self._by_kind = {}
        super().set(value, type_safe)


def on_clevr(config: ConfigDict, value: Any, *, otherwise: Any) -> ByKind:
    return ByKind(config, otherwise, clevr=value, cogent=value)


def glove_on_photographs(config: ConfigDict) -> ByKind:
    kinds = ("vqa1", "vqa2", "cvqa", "vqacp2", "tdiuc", "gqa")
    return ByKind(config, "", **dict.fromkeys(kinds, GLOVE))
