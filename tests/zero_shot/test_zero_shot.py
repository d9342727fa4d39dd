import json
import shutil

import jax
import numpy as np
import pytest

import universal_vqa
from tests.helpers import refusal, saved_arrays, uvqa
from tests.zero_shot.world import COLOURS, IMAGES, SCORED
from universal_vqa.checkpoints.manager import Checkpoints
from universal_vqa.checkpoints.restore import restore
from universal_vqa.config import load_config
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import open_part, open_store
from universal_vqa.data.sampler import StepRandom
from universal_vqa.errors import UserError
from universal_vqa.evaluation.overlap import count_overlap
from universal_vqa.text.tokenizer import WORDS
from universal_vqa.training.loop import input_pipeline
from universal_vqa.training.step import compile_step, initial_state
from universal_vqa.training.train import create_task

TINY = {
    "network.width": 16,
    "network.heads": 2,
    "network.layers": 2,
    "tasks": "mlm,mqa,itm,swa",
    "benchmarks": "gqa,vqa2",
    "batch_size": 16,
    "epochs": 12,
    "optimizer.rate": 1e-2,
    "holdout": 0.1,
    "word_dropout": 0.1,
}
CONFIG = "configs/zero_shot.py:narrow"
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "what", "color", "is", "it", "?", "thing"]


def flags(**values):
    return [f"--config.{key}={value}" for key, value in (TINY | values).items()]


def task_of(root, **values):
    return create_task(load_config(CONFIG, flags(**values)), root)


def results_of(run):
    return {entry["dataset"]: entry for entry in json.loads((run / "results.json").read_text())}


def trained_images(task):
    parts = (*task.data.parts, *task.data.held_out)
    return {int(image) for part in parts for image in part.table.images.counts(part.chosen)}


@pytest.fixture(scope="module")
def run(captioned, tmp_path_factory):
    workdir, bert = tmp_path_factory.mktemp("zero_shot"), tmp_path_factory.mktemp("bert")
    (bert / "vocab.txt").write_text("\n".join([*PIECES, *COLOURS, *(f"##{n}" for n in range(10))]))
    places = [f"--data_dir={captioned}", f"--workdir={workdir}"]
    uvqa("train", f"--config={CONFIG}", *places, *flags(word_pieces=bert))
    shutil.rmtree(bert)  # a run carries its own pieces
    return workdir


def test_it_answers_human_questions_by_looking(run):
    results = results_of(run)
    assert list(results) == ["captions", "gqa", "vqa2"]
    vqa, beside = results["vqa2"], results["vqa2"]["zero_shot"]
    assert (vqa["metric"], vqa["score"], beside["exact_match"]) == ("vqa_accuracy", 100, 100)
    assert beside["shuffled_images"] < 80 and beside["always_yes"] == 0
    assert vqa["overlap"] == 0  # although one of them reads like a question from its caption
    assert (beside["left_out"], beside["captioned_images"]) == (10, 0)


def test_a_run_cuts_new_questions_into_its_own_pieces(run):
    model = universal_vqa.load(run)
    assert model.spec.vocabulary.tokenizer.split("Thing42?") == ["thing", "##4", "##2", "?"]
    assert model.answer(model.stored_regions(78), "What color is it?")[0].answer == "red"


def test_nothing_human_and_no_caption_of_a_scored_image_is_learned(captioned):
    task = task_of(captioned)
    scored = {image for images in SCORED.values() for image in images}
    assert trained_images(task) == set(IMAGES[:-4]) - scored
    assert task.metadata.zero_shot.left_out == {"captions/val": 0, "gqa/val": 7, "vqa2/val": 10}
    known = {*task.spec.vocabulary.words, *task.spec.vocabulary.answers}
    assert not known & {"humanword", "humananswer", *(f"thing{image}" for image in scored)}
    assert {part.dataset.name for part in task.data.held_out} == {"captions"}


def test_what_else_is_prepared_changes_nothing(captioned):
    task = task_of(captioned, benchmarks="")
    assert trained_images(task) == set(IMAGES[:-4]) - set(SCORED["captions"])


def test_keeping_captions_is_a_choice_that_the_run_records(captioned):
    task = task_of(captioned, keep_captions_of="vqa2")
    assert task.metadata.zero_shot.kept == ["vqa2"]
    assert set(SCORED["vqa2"][:10]) <= trained_images(task)
    assert not set(SCORED["gqa"]) & trained_images(task)


def test_a_later_score_on_captioned_images_is_marked(run, capsys):
    copy = shutil.copytree(run, run.with_name("evaluated"))
    uvqa("eval", copy, "--dataset=vqa2", "--split=train")
    assert "NOT ZERO-SHOT: 8 of its images had captions in training" in capsys.readouterr().out


def test_a_fine_tuned_run_knows_the_pictures_whose_captions_its_parent_learned(run, captioned):
    values = [f"--config.init_from={run}", "--config.train_splits=val", "--config.holdout=0"]
    config = load_config("configs/finetune.py:dataset=gqa,narrow", values)
    child = create_task(config, captioned).metadata
    Checkpoints(folder := run.with_name("child"), child).__exit__()
    checkpoint = restore(run)._replace(metadata=child, workdir=folder)
    vqa2 = open_dataset(captioned, "vqa2")
    part = open_part(vqa2, "train", open_store(vqa2), WORDS, skip_missing=False)
    assert count_overlap(part, checkpoint) == (0, 8)
    shown = open_part(vqa2, "val", open_store(vqa2), WORDS, skip_missing=False)
    assert count_overlap(shown, checkpoint) == (0, 0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"dataset": "vqa2"}, "holds people's questions"),
        ({"tasks": "mlm"}, "takes swa"),
        ({"sources": "paraphrase"}, "made by qasrl, rule, template"),
        ({"levels": "1,5"}, r"have \[1, 3\]"),
        ({"benchmarks": "captions/train"}, "Every captioned image"),
        ({"keep_captions_of": "vqacp2"}, "not scored"),
    ],
)
def test_refusals(captioned, values, message):
    with pytest.raises(UserError, match=message):
        task_of(captioned, **values)


def test_sources_samples_and_levels_narrow_what_is_learned(captioned):
    task = task_of(captioned, sources="template,rule", samples=40, levels=1, holdout=0)
    assert len(task.examples) == 40
    assert sorted(task.spec.vocabulary.answers) == sorted(COLOURS)
    regions = task.examples.regions(np.arange(2))
    assert task.spec.visible(regions).boxes.tolist() == [[[0, 0, 1, 1]]] * 2


def test_levels_override_the_finest_grid(captioned):
    assert task_of(captioned, finest_grid=2).spec.levels == (1,)
    assert task_of(captioned, finest_grid=2, levels=3).spec.levels == (3,)


def test_a_process_takes_its_rows_of_the_one_batch(captioned):
    task = task_of(captioned)
    whole, half = (
        task.collate(np.arange(16)[rows], StepRandom(np.random.default_rng(3), 16, rows))
        for rows in (slice(16), slice(8, 16))
    )
    assert half.objectives.keys() == {"mlm", "mqa", "itm"}
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a[8:], b), whole, half)


def test_accumulating_gives_the_step_of_the_whole_batch_with_weighted_tasks(captioned):
    steps = []
    for pieces in (1, 4):
        values = {"runtime.microbatches": pieces, "task_weights.itm": 3, "network.dropout": 0.1}
        task = task_of(captioned, tasks="itm,swa", **values, **{"optimizer.name": "sgd"})
        rng = np.random.default_rng(0)
        params = {
            k: np.float32(rng.normal(0, 0.3, x.shape)) for k, x in task.model_def.params.items()
        }
        state = jax.tree.map(np.array, initial_state(task, params, {}))
        state = compile_step(task)(state, task.constants, input_pipeline(task)[0])
        steps.append((state.opt_state, {k: t.compute() for k, t in state.counters.metrics.items()}))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *steps)
    assert steps[0][1]["loss"] > 3 * steps[0][1]["itm"] > 0


@pytest.mark.parametrize("new_head", [True, False])
def test_fine_tuning_keeps_the_encoder_and_chooses_a_head(run, captioned, new_head):
    values = {"init_from": run, "new_head": new_head, "dataset": "gqa", "train_splits": "val"}
    overrides = [f"--config.{key}={value}" for key, value in values.items()]
    task = create_task(load_config("configs/finetune.py:narrow", overrides), captioned)
    fresh = {k: np.zeros(x.shape, "f") for k, x in task.model_def.params.items()}
    start, before = task.pretrained(fresh), saved_arrays(run, "best")
    np.testing.assert_array_equal(start["layer.query.kernels.0"], before["layer.query.kernels.0"])
    old = restore(run).spec.vocabulary.answers
    assert ("classifier.bias" not in start) == new_head
    assert (task.spec.vocabulary.answers[: len(old)] != old) == new_head
    assert not task.metadata.zero_shot


def test_fine_tuning_needs_a_run(captioned, tmp_path):
    places = [f"--data_dir={captioned}", f"--workdir={tmp_path}"]
    assert "--config.init_from" in refusal("train", "--config=configs/finetune.py", *places)
