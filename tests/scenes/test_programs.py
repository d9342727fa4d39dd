import json

import pytest

from data_prep.scenes.boxes import pixel_box
from data_prep.scenes.layout import relationships
from data_prep.scenes.programs import (
    AmbiguousProgramError,
    SceneSets,
    Step,
    answer_text,
    execute,
)
from tests.scenes.stored import program_of


def thing(size, color, material, shape, x):
    attributes = {"size": size, "color": color, "material": material, "shape": shape}
    return attributes | {"3d_coords": (x, x, 0.5)}


# From left to right.
OBJECTS = [
    thing("large", "red", "metal", "cube", -2),
    thing("small", "blue", "rubber", "sphere", 0),
    thing("small", "red", "rubber", "sphere", 2),
]
SCENE = SceneSets({"objects": OBJECTS, "relationships": relationships(OBJECTS)})


def chain(*steps):
    program = [Step("scene")]
    for step in steps:
        function, *values = step.split()
        program.append(Step(function, [len(program) - 1], values))
    return program


@pytest.mark.parametrize(
    ("steps", "answer"),
    [
        (["filter_color red", "count"], "2"),
        (["filter_color green", "exist"], "no"),
        (["filter_color blue", "unique", "relate left", "unique", "query_shape"], "cube"),
        (["filter_shape cube", "unique", "same_color", "unique", "query_size"], "small"),
    ],
)
def test_answers_worked_by_hand(steps, answer):
    assert execute(chain(*steps), SCENE) == answer


def test_the_of_two_objects_is_ambiguous():
    with pytest.raises(AmbiguousProgramError):
        execute(chain("filter_shape sphere", "unique", "query_color"), SCENE)


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ("sphere", (202.712, 122.712, 277.288, 197.288)),
        ("cube", (189.295, 109.295, 290.705, 210.705)),
        ("cylinder", (197.096, 105.879, 282.904, 219.290)),
    ],
)
def test_estimated_boxes(shape, box):
    placed = {"shape": shape, "pixel_coords": (240, 160, 10), "3d_coords": (1, -1, 0.7)}
    assert pixel_box(placed, [0.6, 0.8, 0]) == pytest.approx(box, abs=1e-3)


def test_every_real_program_gives_its_recorded_answer(reference):
    scenes = {
        scene["image_filename"]: scene
        for path in (reference / "data").rglob("CLEVR_*_scenes.json")
        for scene in json.loads(path.read_bytes())["scenes"]
    }
    questions = [
        question
        for folder in ("CLEVR_v1.0", "clevr_extra")
        for path in (reference / "data" / folder).rglob("*_questions.json")
        for question in json.loads(path.read_bytes())["questions"]
        if "program" in question
    ]
    assert len(questions) == 935
    for question in questions:
        program = program_of(question)
        scene = SceneSets(scenes[question["image_filename"]])
        assert execute(program, scene) == answer_text(question["answer"]), question["question"]
