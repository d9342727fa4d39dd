import argparse
import collections
import itertools

import pytest

from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.records import Pair
from data_prep.captions.rewriting import methods, stream
from data_prep.captions.rewriting.check import leaks, objection, tidy
from data_prep.captions.rewriting.options import (
    STOCK,
    Rewriting,
    add_rewriting_flags,
    rewriting_from,
)
from universal_vqa.errors import UserError

SAME = """
What is the color of the bus? | What colour is the bus ?
How many dogs are there? | What is the number of dogs in the picture?
How many mirrors can be seen? | How many mirrors can you see?
Is there a plane next to a couch? | Can you see an airplane beside a sofa?
Is there a man wearing a hat? | Is there a man who wears a hat?
What is the woman holding? | What does the woman hold?
Are there exactly two cats? | Can you see exactly 2 cats?
Does this look like a kitchen? | Is this a picture of a kitchen?
"""
DIFFERENT = """
Is there a cat? | is there a  cat ? | copy
Are there exactly two cats? | Are there exactly 2 cats? | copy
Is there a cat? |  | no question
Is there a cat? | There is a cat. | no question
Is there a cat? | Is there a hat? | other words
Is there a cat? | Is there a black cat? | other words
Is there a cat? | Is this a cat? | other kind of question
Is there a dog? | Are there dogs? | other words
Is this a toilet? | Is this toilet? | other kind of question
Where is the cat? | What is the cat? | other kind of question
What color is the cat? | What is the cat? | other kind of question
Is it true that the cat is not black? | Is it true that the cat is black? | other words
Is there a cat? | Isn't there a cat? | no question
Are there exactly two cats? | Are there exactly three cats? | other words
Is the cat on the dog? | Is the dog on the cat? | other words
Is the cat on the bed? | Is the cat under the bed? | other words
What is on the table? | What is the table on? | other kind of question
What is the man holding? | What is holding the man? | other kind of question
What is eating? | What is eaten? | other words
What is the cat? | What is the cat? What is the cat? | other words
Are there exactly two cats? | Is there exactly two cats? | ungrammatical
How many dogs are on a bed? | How many dogs is on a bed? | ungrammatical
What is the color of the benches? | What color is the benches? | ungrammatical
What are the boys flying? | What are the boys who fly? | ungrammatical
What is the color of the bus? | What color the bus? | other kind of question
Is the man holding a kite? | Does the man holding a kite? | ungrammatical
"""


@pytest.fixture(scope="module")
def nlp(pipeline):
    return load_pipeline(pipeline)


@pytest.mark.parametrize("case", [*SAME.split("\n")[1:-1], *DIFFERENT.split("\n")[1:-1]])
def test_the_meaning_check(case, nlp):
    question, rewrite, expected, *_ = [*case.split(" | "), ""]
    assert objection(nlp(tidy(question)), nlp(tidy(rewrite))) == expected


def test_a_synonym_must_not_bring_in_the_answer():
    assert leaks("What is beside the couch?", "What is beside the sofa?", "a sofa table")
    assert not leaks("What is beside the couch?", "What is beside the sofa?", "a couch cushion")


class Script:
    """In T5's place: it rewords as it is told to, and remembers what it was asked."""

    def __init__(self, changes):
        self.changes, self.prompts = changes, []

    def __call__(self, prompts, openings=(), hints=()):
        self.prompts += prompts
        texts = [prompt.partition(": ")[2] for prompt in prompts]
        for old, new in self.changes.items():
            texts = [text.replace(old, new) for text in texts]
        return texts


@pytest.fixture
def scripts(monkeypatch):
    scripts = {
        "reword": Script({"Is there": "can you see", "cat": "hat"}),
        "out": Script({"couch": "canapé"}),
        "back": Script({"canapé": "sofa", "Is there a sofa": "Do you see a sofa"}),
    }
    monkeypatch.setattr(methods, "open_generator", scripts.__getitem__)
    return scripts


def pair(image, question, answer="yes", method="template"):
    return Pair(str(image), question, answer, "yes/no", method, "A caption.", ("dog",), "val")


def test_good_rewrites_follow_their_image_and_the_rest_are_counted(scripts, nlp, caplog):
    pairs = [
        pair(1, "Is there a couch?"),
        pair(1, "Is there a cat?", "no"),
        pair(1, "Is there a bird?", method="qasrl"),
        pair(2, "Is there a couch?", "no"),
        pair(2, "Do you see a sofa?", "no", method="rule"),
    ]
    options = Rewriting("reword", "back", "out", ("French",))
    assert list(stream.rewritten(pairs, options, nlp, 0)) == [
        *pairs[:3],
        pair(1, "Can you see a couch?", method="paraphrase"),
        pair(1, "Do you see a sofa?", method="back_translation"),
        *pairs[3:],
        pair(2, "Can you see a couch?", "no", method="paraphrase"),
    ]
    assert scripts["out"].prompts[0] == "translate English to French: Is there a couch?"
    assert scripts["back"].prompts[0] == "translate French to English: Is there a canapé?"
    assert caplog.messages == [
        "paraphrase: kept 2 of 3 (67%), from 5 texts; dropped: other words 1",
        "back_translation through French: kept 1 of 3 (33%), from 5 texts; "
        "dropped: copy 1, asked already 1",
    ]


def test_it_streams_and_decodes_a_recent_question_once(scripts, nlp, monkeypatch):
    monkeypatch.setattr(stream, "QUESTIONS_AT_ONCE", 2)
    monkeypatch.setattr(methods, "REMEMBERED", 2)
    nouns = itertools.cycle(["dog", "cow", "dog", "pig", "dog", "hen"])
    endless = (pair(image, f"Is there a {noun}?", "2") for image, noun in enumerate(nouns))
    taken = list(itertools.islice(stream.rewritten(endless, Rewriting("reword"), nlp, 0), 24))
    assert [p.method for p in taken] == ["template", "paraphrase"] * 12
    decoded = collections.Counter(prompt.split()[-1] for prompt in scripts["reword"].prompts)
    assert decoded == {"dog?": 1, "cow?": 2, "pig?": 2, "hen?": 2}


def test_rewrites_keep_yes_and_no_in_balance(scripts, nlp):
    pairs = [pair(image, "Is there a dog?", "yes" if image % 4 else "no") for image in range(200)]
    added = list(stream.rewritten(pairs, Rewriting("reword"), nlp, 0))
    answers = collections.Counter(p.answer for p in added if p.method == "paraphrase")
    assert answers == {"no": 50, "yes": 50 + methods.LEAD}


def test_the_share_and_the_languages_follow_from_the_seed(scripts, nlp):
    pairs = [pair(image, f"Is there a couch by {image} dogs?", "2") for image in range(120)]
    options = Rewriting(translator="back", outbound="out", share=0.25)
    first, again, other = (list(stream.rewritten(pairs, options, nlp, s)) for s in (0, 0, 1))
    assert first == again != other and 15 < len(first) - len(pairs) < 45
    languages = {prompt.split()[1] for prompt in scripts["back"].prompts}
    assert languages == {"French", "German", "Spanish"}


def parse(flags):
    parser = argparse.ArgumentParser()
    add_rewriting_flags(parser)
    return rewriting_from(parser.parse_args(flags.split()))


def test_flags():
    assert not parse("") and parse("--rewrite") == STOCK
    assert parse("--rewrite --translator run") == Rewriting(
        STOCK.paraphraser, "run", prompt=STOCK.prompt
    )
    spanish = parse("--rewrite --languages es,german")
    assert (spanish.languages, spanish.outbound) == (("Spanish", "German"), "")
    for flags in ("--languages klingon", "--rewrite_share 0", "--outbound_translator t5"):
        with pytest.raises(UserError, match=flags.split()[0]):
            parse(flags)
