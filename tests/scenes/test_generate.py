import collections
import json
import re

import pytest

from data_prep.datasets.clevr import FAMILIES
from data_prep.scenes import generate as generating
from data_prep.scenes.generate import generate
from data_prep.scenes.programs import AmbiguousProgramError, SceneSets, Step, execute
from data_prep.scenes.template import BUILT_IN
from data_prep.scenes.world import PALETTES
from tests.helpers import refusal, uvqa
from tests.scenes.stored import program_of


def read(folder, kind, split="train"):
    return json.loads((folder / kind / f"CLEVR_{split}_{kind}.json").read_bytes())[kind]


def check_answers(folder):
    scenes, questions = read(folder, "scenes"), read(folder, "questions")
    for question in questions:
        program = program_of(question)
        # An ambiguous program raises.
        assert execute(program, SceneSets(scenes[question["image_index"]])) == question["answer"]
        assert not re.search(r"[<>\[\]]|  |\ba [aeiou]", question["question"])
    return questions


@pytest.fixture(scope="module")
def built_in(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    generate(folder, scenes=250)
    return folder


def test_built_in_templates_cover_all_families_and_several_hops(built_in):
    programs = [[step["function"] for step in q["program"]] for q in check_answers(built_in)]
    assert {FAMILIES[program[-1]] for program in programs} == set(FAMILIES.values())
    assert max(program.count("relate") for program in programs) >= 2


def test_more_questions_are_asked_only_about_training_scenes(tmp_path):
    uvqa("generate", tmp_path, "--scenes=4", "--val_scenes=2", "--questions=15")
    assert len(check_answers(tmp_path)) == 60 and len(read(tmp_path, "questions", "val")) == 20


def test_each_of_two_relations_that_must_both_hold_is_needed(built_in):
    scenes, checked = read(built_in, "scenes"), 0
    for question in read(built_in, "questions"):
        program = program_of(question)
        functions = [step.function for step in program]
        for i in range(len(program)) if "intersect" in functions else ():
            if functions[i] == "relate":
                checked += 1
                without = [*program[:i], Step("scene"), *program[i + 1 :]]
                with pytest.raises(AmbiguousProgramError):
                    execute(without, SceneSets(scenes[question["image_index"]]))
    assert checked > 100


def test_answers_are_balanced_within_a_template(built_in):
    answers = collections.defaultdict(collections.Counter)
    for question in read(built_in, "questions"):
        answers[question["question_family_index"]][question["answer"]] += 1
    for tally in answers.values():
        (_, first), (_, second) = tally.most_common(2)
        assert first <= 1.1 * second + 1


def test_official_templates(reference, tmp_path):
    uvqa("generate", tmp_path, "--scenes=150", "--templates", reference / "data/clevr_generator")
    assert {q["question_family_index"] for q in check_answers(tmp_path)} == set(range(90))


def test_the_seed_decides_the_output_across_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(generating.ProcessPoolExecutor, "map", lambda _, f, items: map(f, items))
    generate(tmp_path / "one process", scenes=260, seed=1)
    generate(tmp_path / "other seed", scenes=5, seed=2)
    monkeypatch.undo()
    generate(tmp_path / "several", scenes=260, seed=1)
    assert read(tmp_path / "one process", "questions") == read(tmp_path / "several", "questions")
    assert read(tmp_path / "other seed", "scenes") != read(tmp_path / "several", "scenes")[:5]


def test_validation_scenes_are_new(built_in):
    layouts = {str(scene["objects"]) for scene in read(built_in, "scenes")}
    assert not layouts & {str(scene["objects"]) for scene in read(built_in, "scenes", "val")}


@pytest.mark.parametrize(
    ("flag", "splits"),
    [("B", {"train": "B"}), ("cogent", {"trainA": "A", "valA": "A", "valB": "B"})],
)
def test_cogent_palettes(tmp_path, flag, splits):
    uvqa("generate", tmp_path, "--scenes=100", f"--palette={flag}")
    for split, palette in splits.items():
        things = [thing for scene in read(tmp_path, "scenes", split) for thing in scene["objects"]]
        allowed = {(shape, c) for shape, colors in PALETTES[palette].items() for c in colors}
        assert {(thing["shape"], thing["color"]) for thing in things} == allowed


def test_a_folder_with_files_in_it_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not an empty folder" in refusal("generate", tmp_path, "--scenes=1")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_broken_template_is_named(tmp_path):
    templates = json.loads((BUILT_IN / "direct.json").read_bytes())
    templates[0]["nodes"][-1]["type"] = "levitate"
    (tmp_path / "mine.json").write_text(json.dumps(templates))
    message = refusal("generate", tmp_path / "out", "--templates", tmp_path)
    assert "mine.json" in message and "levitate" in message
