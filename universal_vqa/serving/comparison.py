"""Several runs that answer the same question about the same picture."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from universal_vqa.checkpoints.published import published_config
from universal_vqa.errors import UserError
from universal_vqa.inference.evidence import explain
from universal_vqa.inference.extraction import PIXEL_KINDS, is_from_pixels
from universal_vqa.inference.predictor import Answer, Predictor
from universal_vqa.reporting.drawing import Panel, draw_views, thumbnail
from universal_vqa.reporting.runs import Run, find_runs, name_features
from universal_vqa.reporting.variants import name_runs, name_variants
from universal_vqa.vision.pictures import Picture, open_picture

logger = logging.getLogger(__name__)

MOST_RUNS = 8


class Member(NamedTuple):
    name: str
    origin: str
    model: Predictor


class Reply(NamedTuple):
    member: Member
    answers: list[Answer]
    caveats: list[str]
    panels: list[Panel]


class Comparison:
    def __init__(self, paths: Sequence[Path], extractor_from: str | os.PathLike = ""):
        runs = _able_runs(paths)
        names = name_runs(runs)
        self.members = [
            Member(names[run], _origin(variant.recipe, run), Predictor(run.folder, extractor_from))
            for variant in name_variants(runs)[0]
            for run in variant.runs
        ]
        # Compiles everything, and finds a missing backbone before anybody opens the page.
        self.ask(Image.new("RGB", (64, 64)), "What is this?")

    def ask(self, picture: Picture, question: str) -> list[Reply]:
        image, replies = open_picture(picture), []
        models, small = [member.model for member in self.members], thumbnail(image)
        for member in self.members:
            member.model.check([question])  # before the picture's features, which are slow
            # Runs with one extractor share the first one's network, which remembers the picture.
            extractor = member.model.spec.extractor
            first = next(model for model in models if model.spec.extractor == extractor)
            evidence = explain(member.model, first.regions(image), question, top=3)
            caveats, panels = member.model.caveats(question), draw_views(evidence, small)
            replies.append(Reply(member, evidence.answers, caveats, panels))
        return replies


def _origin(recipe: str, run: Run) -> str:
    if not run.trained_on:
        return "Pretrained on its makers' data"
    return f"{recipe}, trained on {' + '.join(run.trained_on)}, {name_features(run.features)}"


def _able_runs(paths: Sequence[Path]) -> list[Run]:
    problems = {run: _problem(run) for run in find_runs(paths)}
    able = [run for run, problem in problems.items() if not problem]
    reasons = [f"{run.folder} {problem}." for run, problem in problems.items() if problem]
    if not able:
        kinds = ", ".join(PIXEL_KINDS)
        advice = f"The page needs a run trained on features from pixels: {kinds}."
        raise UserError("\n".join([*reasons, advice]))
    if len(able) > MOST_RUNS:
        raise UserError(f"That is {len(able)} runs, and the page holds {MOST_RUNS}. Name fewer.")
    for reason in reasons:
        logger.warning(f"Left out: {reason}")
    return able


def _problem(run: Run) -> str:
    if not run.answers_questions:
        return "answers no questions"
    if not any(run.folder.glob("checkpoints/*/*")) and not published_config(run.folder):
        return "has no checkpoint"
    if not is_from_pixels(run.features):
        return f"takes {name_features(run.features)}, which cannot be computed from a picture"
    return ""
