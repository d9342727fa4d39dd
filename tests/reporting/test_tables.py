import csv
import html
import re
import shutil

import matplotlib
import pytest
from markdown_it import MarkdownIt
from tensorboardX import SummaryWriter

from tests.helpers import refusal
from tests.reporting.records import (
    FORMULA,
    MARKUP,
    MATHS,
    at,
    cells,
    entry,
    record,
    report,
    zero_shot_entry,
)
from universal_vqa.reporting import measured, plots
from universal_vqa.reporting.events import read_curves
from universal_vqa.reporting.published import domain_means, published_tables
from universal_vqa.reporting.runs import find_runs
from universal_vqa.reporting.variants import name_variants


def names(folder):
    return {v.recipe: len(v.runs) for v in name_variants(find_runs([folder]))[0]}


def plot_texts(page):
    """All the text of each plot."""
    figures = re.findall(r'(?s)<figure class="card plot">.*?</figure>', page)
    return [" ".join(html.unescape(re.sub("<[^>]*>", " ", each)).split()) for each in figures]


def test_the_comparison_reads_as_table_2(tmp_path, out):
    for model, base in (("ban", 50), ("ramen", 60)):
        for dataset, more in (("vqa2", 0), ("clevr", 20)):  # on which the recipes differ
            for seed, luck in enumerate((0, 1, 5)):
                config = f"benchmark.py:model={model},dataset={dataset}"
                folder = tmp_path / "runs" / model / dataset / str(seed)
                record(folder, entry(base + more + luck, dataset), config=config, seed=seed)
    files = report(tmp_path / "runs", tmp_path / "runs/ban/vqa2/0", out=out)
    found = {key: (c["mean"], c["spread"], c["seeds"]) for key, c in cells(files).items()}
    assert found == {
        at(model, column): (f"{base + more}.00", "2.65", "3")
        for model, base in (("BAN", 52), ("RAMEN", 62))
        for column, more in (("vqa2/val", 0), ("clevr/val", 20), ("Mean", 10))
    }
    assert cells(files, "By question type: clevr")[at("BAN", "count")]["mean"] == "62.00"
    assert "| 52.00 ± 2.65 | 62.00 ± 2.65 |" in files["tables.md"]
    assert r"& 52.00 $\pm$ 2.65 & 62.00 $\pm$ 2.65 \\" in files["tables.tex"]
    assert len(files["runs.csv"].splitlines()) == 1 + 12

    ours, theirs = files["report.html"].split('<section id="papers">')
    for form in ("md", "csv", "tex"):
        assert "96.92" in files[f"papers.{form}"] and "96.92" not in files[f"tables.{form}"]
    assert "96.92" in theirs and "96.92" not in ours
    (figure,) = plot_texts(ours)
    assert "Natural against" in figure and "RAMEN" in figure and "MAC" not in figure
    assert "Natural: vqa2/val, bottom_up features" in ours and "Synthetic: clevr/val" in ours


def test_ablations_are_named_by_what_they_change(tmp_path):
    for dataset in ("vqa2", "clevr"):
        for ablation in ("", "no_early_fusion", "no_late_fusion", "mean_pooling"):
            config = f"benchmark.py:dataset={dataset},ablation={ablation}"
            record(tmp_path / f"{dataset}_{ablation}", entry(50, dataset), config=config)
    changes = ("", ", early_fusion=false", ", late_fusion=false", ", mean_pooling=true")
    assert names(tmp_path) == {f"RAMEN{change}": 2 for change in changes}


def test_without_a_usual_value_every_name_has_one_in_order(tmp_path):
    for name, levels in zip("abcd", ([1, 3, 5], [], [1], [1, 3]), strict=True):
        record(tmp_path / name, zero_shot_entry(30), config="zero_shot.py", levels=levels)
    assert list(names(tmp_path)) == [f"Encoder, levels={v}" for v in ("1", "1+3", "1+3+5", "all")]


def test_no_mean_mixes_synthetic_questions_into_zero_shot_scores(tmp_path, out):
    own = zero_shot_entry(80) | {"dataset": "captions"}
    record(tmp_path / "run", own, zero_shot_entry(30), config="zero_shot.py")
    scores = cells(report(tmp_path / "run", out=out))
    assert set(scores) == {at("run", "captions/val"), at("run", "vqa2/val")}


def test_only_seeds_are_averaged(tmp_path):
    record(tmp_path / "a", entry(50))
    record(tmp_path / "b", entry(50), seed=1, eval_splits=["val"], added_since=3)
    record(tmp_path / "copy of a", entry(50))
    assert names(tmp_path) == {"RAMEN": 2, "RAMEN, repeat=2": 1}


def test_seeds_that_were_given_the_same_time_are_one_row(tmp_path):
    record(tmp_path / "a", entry(50), minutes=10, epoch_share=0.21)
    record(tmp_path / "b", entry(50), minutes=10, epoch_share=0.22, seed=1)
    assert names(tmp_path) == {"RAMEN": 2}


def test_a_long_name_becomes_a_note(tmp_path):
    record(tmp_path / "a", entry(50))
    record(tmp_path / "b", entry(40), config="benchmark.py:narrow")
    variants, notes = name_variants(find_runs([tmp_path]))
    assert [variant.recipe for variant in variants] == ["RAMEN, recipe 1", "RAMEN, recipe 2"]
    assert sum("word_width=32," in f"{note[:-1]}," for note in notes) == 1


def test_fine_tuned_seeds_may_each_have_their_own_parent(tmp_path):
    for epochs in (1, 2):
        for seed in (0, 1):
            parent = record(tmp_path / f"parent{epochs}{seed}", seed=seed, epochs=epochs)
            record(tmp_path / f"tuned/{epochs}{seed}", entry(50), seed=seed, init_from=str(parent))
    assert list(names(tmp_path / "tuned").values()) == [2, 2]


def test_other_features_data_or_metrics_never_share_a_cell(tmp_path, out):
    changes = [{}, {"features": "pyramid"}, {"train_splits": ["gqa/train"]}, {"count": 10}]
    for seed, fields in enumerate([*changes, {"metric": "vqa_accuracy_2016"}]):
        record(tmp_path / str(seed), entry(50 + seed, **fields), seed=seed)
    lines = list(csv.DictReader(report(tmp_path, out=out)["tables.csv"].splitlines()))
    scores = [line for line in lines if line["table"] == "Scores"]
    assert sorted(line["mean"] for line in scores) == [f"{50 + i}.00" for i in range(5)]
    assert all(" features" in "".join(line.values()) for line in lines)


def test_the_latest_checkpoint_scored_counts_not_the_highest(tmp_path, out):
    run = record(tmp_path / "run", entry(70, step=100), entry(60, step=200))
    assert cells(report(run, out=out))[at("run", "vqa2/val")]["mean"] == "60.00"


def test_marks_follow_a_score_everywhere(tmp_path, out):
    generated = {"features": "scene", "generated": True, "kind": "clevr"}
    for seed in (0, 1):
        natural = entry(91, trained_on_split=bool(seed))
        synthetic = entry(41, "generated", count=1000 - seed, skipped=seed, **generated)
        record(tmp_path / str(seed), natural, synthetic, seed=seed)
    files = report(tmp_path, out=out)
    for text in (files["tables.md"], files["report.html"]):
        for score, marks in (("91", "†"), ("81", "†"), ("41", "‡"), ("31", "‡")):
            assert set(re.findall(rf"{score}\.00 ± 0\.00([†‡]*)", text)) == {marks}
        assert "† Trained on this split." in text and "scene features (oracle)" in text
    assert r"41.00 $\pm$ 0.00\ddag{}" in files["tables.tex"]
    assert cells(files)[at("RAMEN", "vqa2/val")]["caveats"] == "trained on this split"
    assert "RAMEN†‡" in plot_texts(files["report.html"])[0]
    assert "generated data" in files["tables.md"]
    for name in ("tables.md", "tables.csv", "tables.tex"):
        assert "clevr" not in files[name].lower()


def test_a_sweep_over_samples_is_a_curve_with_its_controls(tmp_path, out):
    sweep = {0: {}, 1000: {"captioned_images": 3}, 10_000: {"captioned_images": None}}
    for samples, leak in sweep.items():
        scored = zero_shot_entry(30, **leak)
        record(tmp_path / str(samples), scored, config="zero_shot.py", samples=samples)
    files = report(tmp_path, out=out)
    curve = plot_texts(files["report.html"])[0]
    assert all(text in curve for text in ("1k 10k", "Encoder§¶", "all questions", "bottom_up"))
    controls = cells(files, "Zero-shot controls")
    assert controls[at("0", "Gain over those")]["mean"] == "5.00"
    assert "1000, NOT ZERO-SHOT: 3 of its images" in files["tables.md"]
    assert "zero-shot from captions" in files["tables.md"]


def test_other_networks_and_unfinished_runs_stay_out_of_the_comparison(tmp_path, out):
    recall = entry(99, "clevr", features="pixels", metric="recall at 15", by_type={})
    record(tmp_path / "detector", recall, config="detector_clevr.py")
    rewritten = entry(80, "pairs.csv", features="text", metric="exact match", train_splits=[])
    record(tmp_path / "rewriter", rewritten, config="rewriter.py")
    (record(tmp_path / "begun") / "results.json").unlink()
    files = report(tmp_path, out=out)
    assert not cells(files) and "no score" in files["report.html"]
    assert set(cells(files, "Networks")) == {
        at("detector", "clevr/val"),
        at("rewriter", "pairs.csv/val"),
    }


@pytest.mark.parametrize("text", [MARKUP, MATHS, f"\t{FORMULA}\n\0[x] www.a.example"])
def test_text_stays_text(tmp_path, out, text):
    scored = entry(50, by_type={text: 40})
    for name, value in (("a", text), ("b", "plain")):
        for seed in (0, 1):
            run = record(tmp_path / f"<b>{name}{seed}", scored, word_vectors=value, seed=seed)
        with SummaryWriter(str(run)) as events:
            events.add_scalar("train/loss", 1, 1)
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own settings
        files = report(tmp_path, out=out)
    line = re.sub("[\t\n\0]", " ", text).strip()

    page = files["report.html"]
    assert "<b>" not in page and "<img src=x" not in page and text in html.unescape(page)
    assert " ".join(text.split()) in plot_texts(page)[0]
    rendered = MarkdownIt("commonmark").enable("table").render(files["tables.md"])
    assert line in map(html.unescape, re.findall("<t[dh][^>]*>([^<]*)</t[dh]>", rendered))
    assert not re.search(r"(?<!\\)\$|www\.", files["tables.md"])
    values = {value for row in csv.reader(files["tables.csv"].splitlines()) for value in row}
    assert {line, f"'{line}"} & values and not any(value.startswith("=") for value in values)
    latex = files["tables.tex"].partition("\n")[2].replace(r"$\pm$", "")
    assert r"\input" not in latex and not re.search(r"(?<!\\)[$%#_]|[~^<>|\0]", latex)


def test_a_report_replaces_only_what_a_report_wrote(tmp_path):
    run = record(tmp_path / "runs/a", entry(50))
    (notes := tmp_path / "notes.txt").write_text("mine")
    first = report(tmp_path, out=tmp_path)
    record(run, entry(60))
    assert report(tmp_path, out=tmp_path)["tables.md"] == first["tables.md"].replace(
        "50.", "60."
    ).replace("40.", "50.")
    assert notes.read_text() == "mine"

    (tmp_path / "tables.tex").write_text("edited")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/report.html").write_text("a stranger's")
    for out, name in ((tmp_path, "tables.tex"), (tmp_path / "other", "report.html")):
        before = {path: path.read_bytes() for path in out.iterdir() if path.is_file()}
        assert f"has {name}, which" in refusal("report", run, "--out", out)
        assert before == {path: path.read_bytes() for path in out.iterdir() if path.is_file()}
    assert "is a file" in refusal("report", run, "--out", notes)


def test_finding_runs(tmp_path, out, caplog):
    run = record(tmp_path / "runs/a", entry(50))
    (tmp_path / "runs/loop").symlink_to(tmp_path / "runs")
    shutil.copytree(run, tmp_path / "runs/.trash")
    (other := tmp_path / "resnet").mkdir()
    (other / "config.json").write_text('{"depths": [1]}')
    assert len(find_runs([tmp_path, other])) == 1 and "resnet" in caplog.text
    assert "resnet is not a run" in refusal("report", other, "--out", out)
    assert "typo is not a run" in refusal("report", run, tmp_path / "typo", "--out", out)
    assert "--examples" in refusal("report", run, "--out", out, "--examples=-1")
    (run / "results.json").write_text('[{"score": 1}]')
    assert "results.json is not a list of results" in refusal("report", run, "--out", out)
    assert not out.exists()


def test_curves_of_a_killed_and_resumed_run(tmp_path):
    for name, steps, value in (("a", (1, 2, 3, 4), 1), ("b", (3, 4, 5, 6), 2)):
        with SummaryWriter(str(tmp_path), filename_suffix=name) as events:
            for step in steps:
                events.add_scalar("other", 9, step)
                events.add_scalar("train/loss", value, step)
    last = max(tmp_path.iterdir())
    last.write_bytes(last.read_bytes()[:-9])
    expected = [(1, 1), (2, 1), (3, 2), (4, 2), (5, 2)]
    assert read_curves(tmp_path, ["train/loss", "none"]) == {"train/loss": expected, "none": []}


def test_figure_1_knows_a_dataset_by_its_kind(tmp_path):
    record(tmp_path / "a", entry(50, "mine", kind="tdiuc"), entry(50, "shop", kind="custom"))
    assert plots.our_domains(name_variants(find_runs([tmp_path]))[0]) is None
    record(tmp_path / "b", entry(70, "also_mine", kind="cogent"))
    notes = plots.our_domains(name_variants(find_runs([tmp_path]))[0]).notes
    assert notes[0].startswith("Natural: mine/val") and "shop" not in "".join(notes)


def test_the_published_means():
    natural, synthetic = domain_means(published_tables()[0])["RAMEN"]
    assert float(5 * natural.mean + 4 * synthetic.mean) / 9 == pytest.approx(71.02, abs=0.005)
    assert float(synthetic.mean) == pytest.approx((96.92 + 57.87 + 96.74 + 89.07) / 4)


def test_every_published_row_is_in_its_paper(reference):
    papers = sorted((reference / "papers").glob("*.txt"))
    for table in published_tables():
        text = papers[table.title.startswith("Banerjee")].read_text()
        printed = " ".join(re.findall(r"\d+\.\d+", text))
        for row in table.rows:
            assert " ".join(table.text(row, c) for c in table.columns) in printed, table.title


@pytest.mark.parametrize(
    ("unlike", "models"),
    [
        ({"features": "scene"}, ["ramen", "ban"]),
        ({"generated": True}, ["ramen", "ban"]),
        ({"metric": "vqa_accuracy"}, ["ramen", "ban"]),
        ({}, ["ramen"]),
    ],
)
def test_a_mean_is_of_like_scores_that_every_row_has(unlike, models, tmp_path):
    for model in ("ramen", "ban"):
        scores = [entry(30), entry(99, "shapes", **unlike)][: 1 + (model in models)]
        record(tmp_path / model, *scores, config=f"benchmark.py:model={model}")
    table = measured.overview("Scores", name_variants(find_runs([tmp_path]))[0], [])
    assert len(table.cells) == 2 + len(models) and measured.MEAN not in [
        *table.rows,
        *table.columns,
    ]


def test_zero_shot_runs_are_named_by_the_benchmarks_that_they_kept_out(tmp_path):
    for name in ("vqa2", "vqacp2"):
        record(tmp_path / name, zero_shot_entry(30), config="zero_shot.py", benchmarks=[name])
    assert list(names(tmp_path)) == ["Encoder, benchmarks=vqa2", "Encoder, benchmarks=vqacp2"]
