"""Users edit their tables and move their pictures. No score may mislead, and no work be lost.

They begin with the shop of release 0.1.0: 24 pictures, their features and a stopped run.
"""

import contextlib
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import universal_vqa
from tests.datasets.releases import write_clevr
from tests.helpers import refusal, uvqa
from universal_vqa.checkpoints.restore import restore
from universal_vqa.config import load_config
from universal_vqa.data import sampler
from universal_vqa.data.catalog import open_dataset
from universal_vqa.data.examples import open_store
from universal_vqa.data.question import content_of
from universal_vqa.files import read_json, write_json
from universal_vqa.inference.extraction import Extraction
from universal_vqa.reporting.report import write_report
from universal_vqa.training.train import create_task

DATA, TABLE = Path("data"), Path("shop/questions.csv")
FEATURES = ["--features=pooled_pyramid", "--from=resnet"]
TRAIN, VAL = range(20), range(20, 24)


def rows(split, pictures, name="{}.png", question="What color is the chair?"):
    return [f"{name.format(i)},{question},{('red', 'green')[i % 2]},{split}" for i in pictures]


def prepare(lines, *flags, table=TABLE):
    table.write_text("\n".join(["image,question,answer,split", *lines]))
    uvqa("prepare", "custom", "--source", table, "--name=shop", *flags)


def training(run, *flags):
    """The released run's command, for another folder."""
    return [*read_json(Path("commands.json"))["shop"][:-1], f"--workdir={run}", *flags]


def task_of(run=None, *more):
    _, reference, *flags, _ = training("")
    config = load_config(reference.removeprefix("--config="), [*flags, *more])
    return create_task(config, DATA, run and Path(run))


def counts(run, *flags):
    uvqa("eval", run, *flags)
    result = read_json(Path(run, "results.json"))[-1]
    return result["overlap"], result["seen_images"]


@contextlib.contextmanager
def inside(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("UNIVERSAL_VQA_DATA", str(folder / "data"))
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "release_0_1.tar.xz", folder)
    shutil.move(folder / "runs/shop", folder / "old")
    shutil.rmtree(folder / "runs")
    path = folder / "data/questions/shop/dataset.json"
    write_json(path, read_json(path) | {"source": "shop"})
    for card in folder.glob("old/checkpoints/*/*/card"):  # as if it had been trained here
        write_json(card / "metadata", read_json(card / "metadata") | {"data_dir": "data"})
        (card / "checksums.json").unlink()
    return folder


@pytest.fixture(scope="module")
def trained(original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("trained") / "home")
    with inside(folder):
        prepare(rows("train", TRAIN) + rows("val", VAL))
        uvqa(*training("new"))
    return folder


@pytest.fixture
def old(original, tmp_path):
    """The run `old`, and its data as 0.1.0 prepared it."""
    with inside(shutil.copytree(original, tmp_path / "home")):
        yield


@pytest.fixture
def new(trained, tmp_path):
    """The run `new`, on TRAIN."""
    with inside(shutil.copytree(trained, tmp_path / "home")):
        yield ["--data_dir=data"]


@pytest.fixture
def extracted(monkeypatch):
    fit, pictures = Extraction.fit, []
    monkeypatch.setattr(Extraction, "fit", lambda *given: pictures.append(given[1]) or fit(*given))
    return pictures


def test_rows_that_move_to_val_are_counted_and_the_honest_score_is_kept(new, capsys):
    (honest,), answers = read_json(Path("new/results.json")), Path("new/predictions/shop-val.json")
    assert (honest["overlap"], honest["seen_images"]) == (0, 0)
    before = answers.read_bytes()
    prepare(rows("train", VAL) + rows("val", range(3)) + rows("val", [3], question="Is it new?"))
    assert counts(Path("new").rename("moved"), *new) == (3, 4)
    assert "questions 3, pictures 4" in capsys.readouterr().out
    assert read_json(Path("moved/results.json"))[0] == honest
    assert Path(f"moved/predictions/shop-val-{honest['fingerprint']}.json").read_bytes() == before
    tables = write_report(["moved"], "report", DATA, examples=0).with_name("tables.md").read_text()
    assert f"earlier content {honest['fingerprint'][:8]}" in tables and "†" in tables


def test_copies_under_other_names_are_announced_counted_and_not_extracted(new, extracted, capsys):
    for i in range(2):
        shutil.copy(f"shop/{i}.png", f"shop/copy{i}.png")
    prepare(
        rows("train", TRAIN) + rows("val", range(2), "copy{}.png") + rows("val", VAL), *FEATURES
    )
    assert "2 of the pictures are in both train and val" in capsys.readouterr().out
    assert counts("new", *new) == (2, 2) and not extracted


def test_a_child_knows_what_its_parent_learned_once_that_is_gone(new):
    prepare(rows("train", VAL) + rows("val", range(4)))
    uvqa(*training("child", "--config.init_from=new"))
    shutil.rmtree("new")
    uvqa(*training("child", "--config.init_from=new", "--config.runtime.log_every=7"))
    assert counts("child") == (4, 4)


def test_a_released_runs_overlap_is_worked_out_or_else_unknown(old, capsys):
    other = Path("shop/other.csv")
    prepare(rows("val", range(24)), "--name=other", table=other)
    assert counts("old", "--dataset=other") == (22, 22)
    prepare(rows("train", VAL) + rows("val", TRAIN))
    assert counts("old") == (None, None)
    assert "questions unknown, pictures unknown" in capsys.readouterr().out


def test_a_damaged_record_is_unknown(new, trained):
    path = Path("new/checkpoints/learned")
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    prepare(rows("train", VAL) + rows("val", TRAIN[:10]))
    assert restore(Path("new")).metadata.learned is None  # no checkpoint repeats it
    shutil.move(trained / "data", trained / "away")
    try:
        assert counts("new", *new) == (None, None)
    finally:
        shutil.move(trained / "away", trained / "data")


def test_a_released_run_resumes_after_its_pictures_have_moved(old, extracted, capsys):
    shutil.move("shop", "photos")
    header, *lines = Path("photos/questions.csv").read_text().splitlines()
    Path("table.csv").write_text("\n".join([header, *(f"photos/{line}" for line in lines)]))
    uvqa("prepare", "custom", "--source=table.csv", "--name=shop", *FEATURES)
    assert not extracted and len(list(DATA.glob("features/pictures-*"))) == 1
    uvqa(*training("old"))
    assert "Resuming" in capsys.readouterr().out
    assert restore(Path("old")).spec.vocabulary.tokenizer.split("Is it red.")[-1] == "red."
    assert counts("old") == (0, 0)
    assert task_of("old").examples.rows.scores.max(1).all()  # it knows "yes" as "yes."


def test_the_held_out_pictures_do_not_depend_on_their_names(old):
    def held_out():
        (part,) = task_of(None, "--config.holdout=0.4").data.held_out
        return set(map(content_of, part.table.images.counts(part.chosen)))

    before = held_out()
    for i in range(24):
        shutil.move(f"shop/{i}.png", f"shop/renamed{i}.png")
    TABLE.write_text(TABLE.read_text().strip().replace("\n", "\nrenamed"))
    uvqa("prepare", "custom", "--source", TABLE, "--name=shop")
    assert held_out() == before
    assert not sampler.held_out(sorted(before), 0.4).all()  # by which captions go to `val`


def test_a_test_row_at_the_top_keeps_resuming_and_the_examples(new, capsys):
    def examples():
        page = write_report(["new"], "report", DATA, examples=1).read_text()
        assert "No examples" not in page and "What color is the chair?" in page
        return page

    before = examples()
    prepare(["23.png,Is it new?,,test", *rows("train", TRAIN), *rows("val", VAL)])
    assert examples() == before
    uvqa(*training("new"))
    assert "nothing to train" in capsys.readouterr().out
    assert len(read_json(Path("new/results.json"))) == 1


def test_preparing_one_split_keeps_the_others(new):
    before = open_dataset(DATA, "shop")
    prepare(rows("val", VAL[:2]), "--splits=val")
    after = open_dataset(DATA, "shop")
    assert after.splits == {"train": 20, "val": 2}
    assert after.split_marks["train"] == before.split_marks["train"]
    source = write_clevr(Path("clevr"), {"val": range(2)})
    flags = ["--source", source, "--name=shop", "--splits=val"]
    assert "cannot join" in refusal("prepare", "clevr", *flags)


def test_an_image_id_is_the_picture_as_it_is_now(old):
    model, picture = universal_vqa.load("old", "resnet"), Path("shop/0.png")
    first = picture.read_bytes()
    Image.new("RGB", (40, 40), "purple").save(picture)
    assert "has changed" in refusal("ask", "old", "--image_id=0.png", "Is it red?")
    for content in (picture.read_bytes(), first):  # the store ends with the one that is gone
        picture.write_bytes(content)
        uvqa("prepare", "custom", "--source", TABLE, "--name=shop", *FEATURES)
    stored, computed = model.stored_regions("0.png"), model.regions(picture)
    np.testing.assert_allclose(stored.features, computed.features, rtol=1e-3)


def test_stores_stand_side_by_side_and_eval_makes_the_runs_own(old, capsys):
    Path("large").mkdir()
    for i in range(4):
        Image.new("RGB", (200, 200), (50 * i, 0, 0)).save(f"large/{i}.png")
    prepare(
        rows("train", [0, 1]) + rows("val", [2, 3]),
        *FEATURES,
        "--name=large",
        table=Path("large/q.csv"),
    )
    large = open_dataset(DATA, "large")
    assert open_store(large).extractor.settings["size"] == 224
    assert counts("old", "--dataset=large", "--from=resnet") == (0, 0)
    first, second = large.store_names()
    extractor = open_store(large, second).extractor
    assert (extractor.settings["size"], extractor.precision) == (32, "float32")
    message = refusal(*training("new", "--config.dataset=large"))
    assert "--config.features=NAME" in message and f"{second}: " in message
    uvqa("extract", "large", f"--features={second}")
    task = task_of(None, "--config.dataset=large", f"--config.features={second}")
    assert task.spec.extractor == extractor and first == "pooled_pyramid"


def test_a_flipped_byte_is_named_and_repaired(old, extracted):
    dataset = open_dataset(DATA, "shop")
    store = open_store(dataset)
    (shard,), images = store.shards, list(store.rows)
    before = store.read(range(24)).features
    content = bytearray(shard.read_bytes())
    content[content.index(before[5].tobytes()) + 9] ^= 1
    shard.write_bytes(content)
    message = refusal(*training("old"))
    assert shard.name in message and "uvqa extract" in message
    uvqa("extract", "shop", *FEATURES)
    store = open_store(dataset)
    after = store.read([store.rows[image] for image in images]).features
    np.testing.assert_allclose(after, before, rtol=1e-3)
    assert len(extracted) == 1


def test_extraction_is_in_true_float32_on_an_accelerator(old, monkeypatch):
    extractor = restore(Path("old")).spec.extractor
    monkeypatch.setattr("universal_vqa.inference.extraction.activation_type", lambda _: "bfloat16")
    extraction = Extraction.matching(extractor, "resnet")
    runner, pixels = extraction.on(jax.devices()[:1]), extraction.fit("shop/0.png")[None]
    program = runner._regions.lower(runner._arrays, pixels).as_text()
    products = [line for line in program.splitlines() if "convolution" in line or "dot_gen" in line]
    assert products and all("HIGHEST" in line for line in products) and "bf16" not in program
    monkeypatch.setattr(type(extraction.network), "allows_bfloat16", True)
    assert Extraction.matching(extractor, "resnet").extractor.precision == "bfloat16"


def test_users_words_are_cut_by_script_and_published_ones_by_their_rule(old):
    split = task_of().spec.vocabulary.tokenizer.split
    assert split("A bear. 2+2?") == ["a", "bear", "2", "+", "2"]
    assert split("什么颜色\N{FULLWIDTH QUESTION MARK}") == list("什么颜色")
    assert split("แมวสีดำ")[:4] == ["แ", "ม", "ว", "สี"]
    assert split("\udcff") == []
    published = task_of(None, "--config.dataset=tiny").spec.vocabulary.tokenizer
    assert published.split("A bear.") == ["a", "bear."]


def test_pictures_are_added_in_one_step_and_the_refusal_says_how_to_go_on(new, extracted):
    Image.new("RGB", (32, 32), "purple").save("shop/next_week.png")
    added = "next_week.png,What color is the chair?,purple,train"
    prepare([*rows("train", TRAIN), added, *rows("val", VAL)], *FEATURES)
    assert [picture.name for picture in extracted] == ["next_week.png"]
    message = refusal(*training("new"))
    assert "shop/train has changed" in message
    assert "(new pictures: 1, new questions: 1)" in message
    uvqa(*training("new", *message.splitlines()[1].split()))
    assert {"purple", "red"} <= set(restore(Path("new_2")).spec.vocabulary.answers)


def test_a_released_table_is_scored_by_what_its_answers_say(old):
    uvqa("eval", "old")
    assert read_json(Path("old/results.json"))[-1]["metric"] == "normalised_accuracy"
