"""The experiments of each table. They adapt to what is prepared, and say what they leave out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from universal_vqa.data.catalog import Dataset, kind_of
from universal_vqa.data.feature_store import FeatureStore
from universal_vqa.data.provenance import load_provenance
from universal_vqa.sweeps.scope import Scope

COMPARED = ("updn", "qcg", "ban", "mac", "rn", "ramen")
ABLATIONS = ("no_early_fusion", "no_late_fusion", "mean_pooling")
BENCHMARKS = ("vqa2", "vqacp2", "gqa")  # the second paper's, by kind
ZERO_SHOT = ("updn", "encoder")
# Kinds of features, with the papers' own first.
OBJECTS, PATCHES, ORACLE = ("bottom_up", "detector"), ("pyramid", "pooled_pyramid"), ("scene",)
LEVELS, USUAL_LEVELS = (1, 3, 5, 7, 9), (1, 3, 5, 7)
REWORDED = ("rule", "paraphrase", "back_translation")
TASKS = ("", "mlm", "mqa", "mlm mqa", "mlm itm", "mlm mqa itm")  # each with swa
SAMPLES = (1_000, 10_000, 100_000, 1_000_000)


class Experiment(NamedTuple):
    """One cell of a table, at any seed."""

    config: str  # a file in configs/
    model: str
    dataset: str
    features: str
    values: Mapping[str, Sequence | int] = {}  # by config key
    ablation: str = ""
    change: str = ""  # names it among the other cells of its model and data
    transfers: Sequence[str] = ()  # other datasets that it is scored on
    parent: Experiment | None = None  # whose weights it starts from
    variant: str = ""  # names a second run of the same cell, which is scored on other data

    def varied(self, key: str, value: Sequence | int) -> Experiment:
        text = "+".join(map(str, value)) if isinstance(value, Sequence) else value
        return self._replace(values={**self.values, key: value}, change=f"{key}={text}")


def comparison(scope: Scope) -> Iterator[Experiment]:
    """As in the paper, CLEVR's model answers CLEVR-Humans without fine-tuning."""
    humans = [dataset for dataset in scope.datasets() if dataset.kind == "clevr_humans"]
    trained_on = [dataset for dataset in scope.datasets() if dataset not in humans]
    for dataset in trained_on:
        transfers = [other.name for other in humans if other.collection == dataset.collection]
        for experiment in _supervised(scope, dataset, COMPARED):
            yield experiment._replace(transfers=transfers)
    for other in humans:
        if all(other.collection != dataset.collection for dataset in trained_on):
            scope.pass_over(f"{other.name} is answered by CLEVR's models, and the sweep has none")


def ramen(scope: Scope) -> Iterator[Experiment]:
    for dataset in scope.datasets(usually=("vqa2", "clevr")):
        for full in _supervised(scope, dataset, ["ramen"]):
            yield full
            yield from _ablations(full)


def clevr(scope: Scope) -> Iterator[Experiment]:
    """All that the first paper finds on CLEVR: its models, RAMEN's ablations, and CoGenT."""
    for dataset in scope.datasets(usually=("clevr", "cogent")):
        is_cogent = dataset.kind == "cogent"
        for full in _supervised(scope, dataset, ("mac", "ramen") if is_cogent else COMPARED):
            yield full
            if full.model == "ramen" and not is_cogent:
                yield from _ablations(full)


def zero_shot(scope: Scope) -> Iterator[Experiment]:
    for patches in _from_captions(scope, ZERO_SHOT):
        yield patches
        for name in patches.values["benchmarks"]:  # type: ignore[union-attr]
            # VQA-CP is there to test a change of domain, so the paper does not fine-tune on it.
            if (dataset := scope.dataset(name)).kind != "vqacp2":
                cell = patches.model, name, patches.features, _scored_here(dataset)
                yield Experiment(
                    "finetune", *cell, change=f"from={patches.dataset}", parent=patches
                )
        kinds = scope.kinds(scope.dataset(patches.dataset), OBJECTS)
        if (
            patches.model == "updn"
            and kind_of(patches.features) in PATCHES
            and kinds
            and not patches.variant
        ):
            yield from _captioned(scope, "updn", scope.dataset(patches.dataset), kinds[0])


def sources(scope: Scope) -> Iterator[Experiment]:
    for full in _from_captions(scope, ZERO_SHOT):
        present = set(load_provenance(scope.dataset(full.dataset), "train").methods.names)
        for needed, also in [(["template"], []), (REWORDED, ["template"]), (["qasrl"], [])]:
            if present.isdisjoint(needed):
                scope.pass_over(f"{full.dataset} has no questions made by {' or '.join(needed)}")
            elif set(chosen := [name for name in (*also, *needed) if name in present]) != present:
                yield full.varied("sources", chosen)
        yield full


def levels(scope: Scope) -> Iterator[Experiment]:
    for full in _from_captions(scope, ZERO_SHOT, PATCHES):
        grids = _grids(scope.dataset(full.dataset), full.features)
        for count in range(1, len(LEVELS) + 1):
            if not set(chosen := LEVELS[:count]) <= set(grids):
                scope.pass_over(f"{full.dataset} was extracted without grid {chosen[-1]}")
                break
            yield full.varied("levels", chosen)


def tasks(scope: Scope) -> Iterator[Experiment]:
    for full in _from_captions(scope, ["encoder"]):
        for names in TASKS:
            yield full.varied("tasks", [*names.split(), "swa"])


def samples(scope: Scope) -> Iterator[Experiment]:
    for full in _from_captions(scope, ZERO_SHOT):
        count = scope.dataset(full.dataset).splits["train"]
        yield from (full.varied("samples", size) for size in SAMPLES if size < count)
        yield full


TABLES: dict[str, Callable[[Scope], Iterator[Experiment]]] = {
    table.__name__: table
    for table in (comparison, ramen, clevr, zero_shot, sources, levels, tasks, samples)
}


def _supervised(scope: Scope, dataset: Dataset, models: Sequence[str]) -> Iterator[Experiment]:
    if dataset.kind == "captions":
        scope.pass_over(f"{dataset.name} holds captions, which are for the second paper's tables")
    elif (split := dataset.protocol.train_splits[0]) not in dataset.labelled:
        scope.pass_over(f"{dataset.name} has no split {split} to train on")
    elif kind := scope.features(dataset, (*OBJECTS, *PATCHES, *ORACLE)):
        for model in scope.models(models):
            yield Experiment("benchmark", model, dataset.name, kind, _scored_here(dataset))


def _ablations(full: Experiment) -> list[Experiment]:
    return [full._replace(ablation=name, change=name) for name in ABLATIONS]


def _scored_here(dataset: Dataset) -> dict[str, Sequence]:
    """The paper trains on VQAv2's val too, and then only a server can give a score."""
    return {"train_splits": ["train"], "eval_splits": ["val"]} if dataset.kind == "vqa2" else {}


def _from_captions(
    scope: Scope, models: Sequence[str], kinds: Sequence[str] = (*PATCHES, *OBJECTS, *ORACLE)
) -> Iterator[Experiment]:
    for dataset in scope.datasets():
        if dataset.kind == "captions" and (kind := scope.features(dataset, kinds)):
            for model in scope.models(models):
                yield from _captioned(scope, model, dataset, kind)


def _captioned(scope: Scope, model: str, captions: Dataset, kind: str) -> Iterator[Experiment]:
    """VQA-CP asks about most of COCO, whose captions must then be left out. So that the other
    scores do not pay for that, it has a run of its own."""
    benchmarks = [
        dataset
        for dataset in scope.datasets(usually=BENCHMARKS)
        if dataset.kind != "captions" and scope.features(dataset, [kind])
    ]
    # The last grid is there for the table of levels alone.
    levels: dict = {"levels": USUAL_LEVELS} if _grids(captions, kind) == LEVELS else {}
    shared = [dataset.name for dataset in benchmarks if dataset.kind != "vqacp2"]
    yield Experiment("zero_shot", model, captions.name, kind, {"benchmarks": shared} | levels)
    for name in (dataset.name for dataset in benchmarks if dataset.kind == "vqacp2"):
        values = {"benchmarks": [name]} | levels
        yield Experiment("zero_shot", model, captions.name, kind, values, variant=f"for_{name}")


def _grids(dataset: Dataset, kind: str) -> tuple[int, ...]:
    return tuple(FeatureStore(dataset.feature_folder(kind)).extractor.settings.get("grids", ()))
