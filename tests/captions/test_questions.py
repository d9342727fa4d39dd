import collections
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import qasrl
from benchmarks.blind import guess_blindly
from data_prep.captions import counts, facts, lexicon, yes_no
from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.questions import pairs_of
from data_prep.captions.records import METHODS, TYPES, Caption
from data_prep.captions.rewording import reworded


@pytest.fixture(scope="module")
def ask(pipeline):
    """The pairs of images, each given as one caption or a list of them."""

    def pairs(*images, objects=(), seed=0):
        texts = ([image] if isinstance(image, str) else image for image in images)
        chunk = [
            [Caption(str(n), text, objects) for text in image] for n, image in enumerate(texts)
        ]
        return pairs_of(chunk, load_pipeline(pipeline), str(seed))

    return pairs


@pytest.fixture
def unthinned(monkeypatch):
    """Asks every time what is otherwise asked now and then, and uses no pronoun."""
    monkeypatch.setattr(counts, "ONE_SHARE", 1)
    monkeypatch.setattr(counts, "ZERO_SHARE", 1)
    monkeypatch.setattr(yes_no, "CHOICE_SHARE", 1)
    monkeypatch.setattr(facts, "PRONOUN_SHARE", 0)


def answers(pairs, kind):
    return {pair.answer for pair in pairs if pair.type == kind}


def test_the_papers_examples(ask):
    apples = ask("There are four apples placed on a basket.")
    assert apples[0].objects == ("apple", "basket") and answers(apples, "number") == {"4"}
    girl = ask("A girl in a red shirt holding a skateboard sitting in an empty open field")
    assert {
        ("What is someone holding?", "a skateboard"),
        ("Who is sitting?", "a girl in a red shirt"),
        ("Where is someone sitting?", "in an empty open field"),
    } <= {(pair.question, pair.answer) for pair in girl if pair.method == "qasrl"}
    assert answers(ask("A man is wearing a hat and sitting"), "yes/no") == {"yes", "no"}


@pytest.mark.parametrize(
    "caption, question, answer",
    [
        ("A black and white cat on a bed.", r"What .*color.* the cat\?", "black and white"),
        ("A grey cat on a bed.", r"Where is the cat\?", "bed"),
        ("A laptop on a wooden table.", r"What is on the table\?", "laptop"),
        (
            "A laptop on a wooden table.",
            r"What (is the table made of|material is the table)",
            "wood",
        ),
        ("A man holds a tennis racket.", r"What is the man holding\?", "tennis racket"),
        ("A man in a suit holding a cup.", r"Who is holding the cup\?", "man"),
        ("A close up of a zebra.", r"What .*animal", "zebra"),
        ("THREE PEOPLE RIDING HORSES!!!", r"How many people are riding horses\?", "3"),
        ("A pizza covered with cheese.", r"What is something covered with\?", "cheese"),
        ("A bus is parked at night.", r"When is something parked\?", "at night"),
        ("There are no cylinders.", r".* cylinders", "0"),
        ("There are three cubes and one cylinder.", r".* cylinders", "1"),
        ("The picture shows two green things.", r".* green things", "2"),
        ("The small sphere is yellow.", r"What .*color.* the small sphere\?", "yellow"),
        ("A red metal cube is left of a blue ball.", r"What is left of the blue ball\?", "cube"),
        ("A dog on a couch.", "How many dogs", "1"),
        ("A man and two girls at a table.", "How many people", "3"),
        ("A chocolate cake.", "What (kind|type) of cake is this", "chocolate"),
        ("A man feeds a seagull.", "What .*bird", "seagull"),
        ("A bowl of soup.", "What is in the bowl", "soup"),
        ("A desk with a laptop on it.", "What is on the desk", "laptop"),
        ("A woman playing tennis.", "What is the woman doing", "playing tennis"),
        ("A bus in the rain.", ".* the weather", "rainy"),
        ("A street at night.", "What time of day", "night"),
        ("A giraffe at the zoo.", "Where (is|was) this|What kind of place", "zoo"),
        ("<p>Black leather beanbag</p><p>Shop now</p>", "What .*color", "black"),
        ("red sofa by a window -- stock photo #", "Where|What is the sofa by", "window"),
        ("close - up of a cat on a bed .", "Where is the cat", "bed"),
        ("A beaded sun catcher pendant.", "What .* jewelry", "pendant"),
        ("Black cotton top with matching striped skirt.", "What .*color.* top", "black"),
        ("Black bracelet with a gold or silver clasp.", "What .*color", "black"),
        (
            "A man in a suit with a tie on a bench is holding a cup.",
            "Who is holding something",
            "a man",
        ),
    ],
)
def test_questions_that_people_ask(ask, unthinned, caption, question, answer):
    assert {pair.answer for pair in ask(caption) if re.match(question, pair.question)} == {answer}


@pytest.mark.parametrize(
    "captions, kind",
    [
        ("A dog beside a puppy.", "number"),
        (["A dog.", "Some dogs."], "number"),
        (["A man.", "A crowd."], "number"),
        (["A sunny beach.", "A foggy beach at night."], "setting"),
        ("A two story building.", "number"),
        ("Some single engine planes.", "number"),
        ("Two or three dogs.", "number"),
        ("Over ten men push a bus.", "number"),
        ("Two men talk to a woman and another man.", "number"),
        (["Two dogs on a couch.", "Three dogs on a couch."], "number"),
        (["A red bus.", "A blue bus."], "color"),
        ("A red haired dog.", "color"),
        ("A glass of orange juice.", "color"),
        ("A bus that is not on a street.", "location"),
        ("A tennis match takes place on a court.", "phrase"),
        ("Looking down at a desk.", "phrase"),
    ],
)
def test_nothing_is_asked_that_the_captions_leave_open(ask, unthinned, captions, kind):
    assert not answers(ask(captions), kind)


@pytest.mark.parametrize(
    "caption, wrong",
    [
        ("A skater has slipped on the ice while another reaches at the rail .", "When has"),
        ("runner prepares to start in her race with sprinter won by sprinter", "won"),
        ("A beaded sun catcher pendant with copper feathers.", "a catcher"),
        ("Woven scarf in a light silk blend with long tassels.", "blend"),
        ("the new terminal on island with quiet sea and setting sun", "setting"),
        ("A large chicken walking through the grass.", "meat"),
        ("A mother elephant and her baby.", "baby|people"),
        ("a walkway between the building and a tower", "between"),
        ("receive a card when you replace your car !", "car"),
    ],
)
def test_alt_text_and_shops_give_no_nonsense(ask, unthinned, caption, wrong):
    assert not [p for p in ask(caption) if re.search(wrong, f"{p.question} {p.answer}")]


def test_given_objects_are_counted_and_asked_about(ask):
    pairs = ask("", objects=("dog", "dog", "kite", "3 boats"))
    assert pairs[0].objects == ("boat", "dog", "kite")
    counts = {
        re.search("dog|kite|boat", p.question)[0]: p.answer for p in pairs if p.type == "number"
    }
    assert counts == {"dog": "2", "kite": "1", "boat": "3"}
    assert "yes" in answers(pairs, "yes/no")
    assert not answers(ask("", objects=("dog", "kite")), "number")  # perhaps a set


def denied(pairs, image):
    """The questions whose plain form is false of the image."""
    mine = (pair for pair in pairs if pair.image == image and pair.type == "yes/no")
    return " ".join(p.question for p in mine if (p.answer == "no") != (" not " in p.question))


def test_an_adversarial_noun_is_absent_under_any_name_from_every_caption(ask):
    others = ["A guy.", "A person.", "A skier.", "A sofa.", "A puppy.", "An animal.", "A bus."] * 2
    image = ["A man.", "A couch.", "A dog."]
    false = " ".join(denied(ask(image, *others, seed=seed), "0") for seed in range(5))
    assert "bus" in false
    assert not re.search("man|guy|person|skier|couch|sofa|dog|puppy|animal", false)


def test_the_closest_noun_is_preferred(ask):
    pairs = ask(*["A zebra.", "A giraffe.", "A bus.", "A train."] * 20)
    false = " ".join(denied(pairs, str(zebra)) for zebra in range(0, 80, 4))
    assert false.count("giraffe") > 2 * len(re.findall("bus|train", false)) > 0


def test_a_trait_is_false_only_if_no_caption_gives_it(ask):
    image = ["The cube is red.", "A blue block is behind a small red sphere."]
    others = ["The cube is blue.", "The cube is green.", "The red sphere is large."] * 4
    false = " ".join(denied(ask(image, *others, seed=seed), "0") for seed in range(8))
    assert "green" in false and re.search("large|big", false)
    assert not re.search(r"cube blue|blue cube|block red|red block", false)


def test_what_a_caption_denies_is_matched_by_a_yes(ask):
    pairs = ask("There are no red cylinders.", "There are two big red cylinders.")
    asked = {(p.image, p.answer) for p in pairs if re.search("there (a|any) red", p.question)}
    assert asked == {("0", "no"), ("1", "yes")}


def test_a_denial_extends_to_narrower_kinds_and_to_nothing_else(ask):
    others = ["The small block is red.", "A big red cube is behind a ball.", "A small blue cube."]
    false = " ".join(
        denied(ask("There are no red things.", *others, seed=n), "0") for n in range(9)
    )
    assert "red cube" in false
    assert all("red" in question for question in false.split("?")[:-1])


def test_plain_existence_is_asked_with_both_answers(ask):
    pairs = ask(*["A zebra.", "A giraffe.", "Some buses.", "Some trains."] * 5)
    for form in (r"Is there a \w+\?", r"Are there any \w+\?"):
        assert {pair.answer for pair in pairs if re.fullmatch(form, pair.question)} == {"yes", "no"}


def test_none_is_counted_only_of_what_no_caption_suggests(ask, unthinned):
    pairs = ask(*["A man.", "A zebra.", "A bus.", "Some poetry."] * 5)
    none = {
        (p.caption, re.search("people|zebras|buses", p.question)[0])
        for p in pairs
        if p.answer == "0"
    }
    assert ("A zebra.", "people") in none
    assert none <= {
        *(("A man.", "zebras"), ("A man.", "buses"), ("A bus.", "zebras")),
        *(("A zebra.", "people"), ("A zebra.", "buses")),
    }


def test_a_choice_is_answered_by_the_picture_and_not_by_its_order(ask, unthinned):
    pairs = ask(*["A red bus in the rain.", "A blue bus on a sunny day."] * 20)
    choices = [pair for pair in pairs if pair.type == "choice"]
    assert {pair.answer for pair in choices} == {"red", "blue", "rainy", "sunny"}
    assert all(pair.answer.replace("rainy", "rain") in pair.caption for pair in choices)
    assert 0.3 < sum(f"{p.answer} or" in p.question for p in choices) / len(choices) < 0.7


def test_a_pronoun_stands_only_for_the_one_person(ask):
    captions = ["A man holds a kite.", "A woman holds a cup.", "A boy holds a bat near a man."]
    pairs = ask(*captions * 30)
    used = {(p.caption, word) for p in pairs for word in re.findall(r"\bs?he\b", p.question)}
    assert used == {(captions[0], "he"), (captions[1], "she")}
    assert {p.answer for p in pairs if re.match("Does s?he have", p.question)} == {"yes", "no"}


def test_negation_turns_the_answer_round(ask, monkeypatch):
    monkeypatch.setattr(yes_no, "NEGATED_SHARE", 1)
    negated = [p for p in ask(*["A zebra.", "A bus."] * 10) if " not " in p.question]
    assert negated
    for pair in negated:
        assert (pair.caption[2:-1] in pair.question) == (pair.answer == "no")


def test_wording_does_not_give_the_answer_away_even_in_a_lopsided_corpus(ask):
    rng = random.Random(0)

    def pick(text):
        options = text.split(",")
        return rng.choices(options, [2**-place for place in range(len(options))])[0]

    def caption():
        who, deed = pick("man,dog,woman,cat,horse"), pick("sitting on,standing on,walking near")
        what = f"{pick('large,small')} {pick('red,blue,green')} {pick('bench,bus,boat,bed')}"
        return f"A {who} is {deed} a {what}."

    pairs = [pair for seed in range(2) for pair in ask(*(caption() for _ in range(400)), seed=seed)]
    figures = guess_blindly(pairs)
    assert figures["questions"] > 2000 and figures["negated"] < 0.01 * figures["questions"]
    for share in ("yes", "accuracy"):
        assert figures[share] == pytest.approx(0.5, abs=0.04)


def test_real_captions_give_enough_pairs_that_cannot_be_guessed(ask, reference):
    from data_prep.captions.grouping import grouped

    with grouped(reference / "data/coco/annotations/captions_val2017.json") as (_, chunks):
        images = [[[caption.text for caption in image] for image in next(chunks)] for _ in range(2)]
    pairs = [pair for chunk in images for pair in ask(*chunk)]
    assert len(pairs) >= 4 * sum(len(image) for chunk in images for image in chunk)
    assert {pair.type for pair in pairs} == set(TYPES)
    assert guess_blindly(pairs)["accuracy"] == pytest.approx(0.5, abs=0.04)


def test_roles_agree_with_golden_qasrl(pipeline, reference):
    folder = reference / "data/qasrl"
    figures = qasrl.score(qasrl.predicted_spans(folder, pipeline), qasrl.gold_spans(folder))
    assert figures["precision"] > 0.8 and figures["recall"] > 0.33


def test_a_span_matches_once_and_from_half_overlap():
    assert (
        qasrl.count_matches({range(0, 2), range(0, 3), range(7, 8)}, {range(4), range(5, 8)}) == 1
    )


PIECES = (
    "a the no two 12 one single of and with is are not to on in next front left there who 's - , . "
    "? ( {} \\1 man DOGS people cube thing group picture up close red large covered holding sits "
    "parked says trying day 猫 ²"
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text() | st.lists(st.sampled_from(PIECES.split())).map(" ".join), min_size=1),
    st.lists(st.text(min_size=1).map(str.strip).filter(bool), max_size=2),
)
def test_no_caption_crashes_it(ask, captions, objects):
    for pair in ask(*captions, objects=tuple(objects)):
        assert pair.question.endswith("?") and pair.answer and pair.answer == pair.answer.lower()
        assert pair.type in TYPES and pair.method in METHODS


def test_a_long_caption_is_read_by_the_sentence(ask):
    assert answers(ask("dog " * 400 + "cat. There are two red cars; some buses."), "number") == {
        "2"
    }


def test_rewording_keeps_what_is_asked():
    rng = random.Random(0)
    forms = collections.Counter(reworded("How many dogs are there?", rng) for _ in range(40))
    assert len(forms) > 3 and all(re.search("(many|number of) dogs", form) for form in forms)
    assert reworded("Is the cat on a couch?", rng) == "Is the cat on a sofa?"
    assert reworded("Who is the man holding?", rng) == "Who is the man holding?"


def test_the_lexicon_tells_siblings_from_namesakes():
    assert {"guy", "person", "skier", "adult"} <= lexicon.namesakes("man")
    assert not {"woman", "girl", "dog"} & lexicon.namesakes("man")
    assert "toilet" in lexicon.suggested_by("restroom")
