import itertools

import pytest

from data_prep.captions import grouping
from data_prep.captions.reading import read_pairs
from data_prep.captions.synthesis import Options, synthesize
from tests.helpers import refusal, uvqa


@pytest.fixture
def captions(tmp_path):
    """Twelve images, whose two captions are far apart."""
    things = list(itertools.product(["red", "blue", "green"], ["bus", "car", "boat", "train"]))
    forms = ("A {} {} is parked on a street.", "A man looks at a {} {}.")
    rows = [f"{n}.jpg,{form.format(*t)}" for form in forms for n, t in enumerate(things)]
    path = tmp_path / "captions.csv"
    path.write_text("\n".join(["image,caption", *rows]))
    return path


def test_pairs_depend_on_the_seed_and_not_on_the_workers(captions, pipeline, monkeypatch):
    monkeypatch.setattr(grouping, "CAPTIONS_PER_CHUNK", 4)
    alone = list(synthesize(captions, Options(pipeline=pipeline, workers=1)))
    assert alone == list(synthesize(captions, Options(pipeline=pipeline, workers=2)))
    assert alone != list(synthesize(captions, Options(1, pipeline, workers=1)))
    images = [image for image, _ in itertools.groupby(pair.image for pair in alone)]
    assert images == [f"{number}.jpg" for number in range(12)]


def test_the_file_reads_back_and_is_never_replaced_unasked(captions, pipeline, tmp_path, capsys):
    out = tmp_path / "new" / "pairs.jsonl"
    command = ["synthesize", captions, "--out", out, "--pipeline", pipeline]
    uvqa(*command)
    pairs = list(read_pairs(out))
    assert pairs == list(synthesize(captions, Options(pipeline=pipeline)))
    assert f"Wrote {len(pairs)} pairs" in capsys.readouterr().out
    assert "--overwrite" in refusal(*command)
    assert "already holds questions" in refusal("synthesize", out, "--out", tmp_path / "b.jsonl")
    captions.rename(saved := tmp_path / "saved.csv")
    captions.write_text("image,caption\na,???\n")
    assert "No question could be made" in refusal(*command, "--overwrite")
    assert list(read_pairs(out)) == pairs and list(out.parent.iterdir()) == [out]
    saved.replace(captions)
    uvqa(*command, "--overwrite", "--methods", "rule,qasrl")
    assert list(read_pairs(out)) == [pair for pair in pairs if pair.method != "template"]


def test_what_gave_nothing_is_counted(pipeline, tmp_path, capsys):
    rows = ["a,A grey cat sits on a chair .", "a,so cute", "b,new for spring : see more", "c,2014"]
    (path := tmp_path / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    uvqa("synthesize", path, "--out", tmp_path / "pairs.jsonl", "--pipeline", pipeline)
    out, err = capsys.readouterr()
    assert "Read 4 captions of 3 pictures; 3 of the captions gave no question" in out
    assert "Left out 2 of 3 pictures" in err and "'new for spring : see more'" in err


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--pipeline absent", "python -m spacy download en_core_web_md"),
        ("--pipeline blank:en", "no English tagger"),
        ("--methods templates", "There is no method 'templates'"),
        ("--methods paraphrase", "--rewrite"),
        ("--workers -1", "--workers"),
    ],
)
def test_bad_options_are_refused(captions, tmp_path, flags, message):
    out = tmp_path / "pairs.jsonl"
    assert message in refusal("synthesize", captions, "--out", out, *flags.split())
    assert not out.exists()
