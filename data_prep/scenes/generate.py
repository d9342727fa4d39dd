"""`uvqa generate`: scenes and questions, written in the layout of the CLEVR release."""

import contextlib
import dataclasses
import functools
import json
import multiprocessing
import os
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from tqdm import tqdm

from data_prep.scenes.captions import caption_scene
from data_prep.scenes.drawing import draw_scene
from data_prep.scenes.layout import sample_scene
from data_prep.scenes.questions import QUESTIONS_PER_SCENE, Questioner
from data_prep.scenes.template import BUILT_IN, Template, load_templates
from data_prep.scenes.world import ATTRIBUTES, GENERATOR, PALETTES, Palette
from universal_vqa.errors import UserError
from universal_vqa.files import new_folder

VAL_SHARE = 15 / 70  # validation scenes per training scene, as in CLEVR
# A chunk has its own seed and answer tallies, so the output is the same on any number of cores.
SCENES_PER_CHUNK = 250
MIN_VISIBLE_PIXELS = 200  # as in CLEVR's generator, so that no question asks about a hidden object
CAPTIONS = "captions.jsonl"
COGENT = {"trainA": "A", "valA": "A", "valB": "B"}  # its splits, and their palettes


class Chunk(NamedTuple):
    """As JSON text, which is cheap to send between processes."""

    scenes: list[str]
    questions: list[str]
    captions: list[str]


@dataclasses.dataclass(frozen=True)
class Job:
    split: str
    scenes: int
    questions: int  # about each
    seed: int
    templates: list[Template]
    palette: Palette
    pictures: Path | None  # the folder to draw the scenes in
    captions: bool


def generate(
    out: Path,
    *,
    scenes: int = 70_000,
    val_scenes: int | None = None,
    questions: int = QUESTIONS_PER_SCENE,
    templates: Path | list[Template] | None = None,
    palette: str = "all",
    seed: int = 0,
    images: bool = False,
    captions: bool = False,
) -> dict[str, int]:
    """Writes a train split of `scenes` scenes and splits to score; returns their sizes."""
    val_scenes = max(1, round(scenes * VAL_SHARE)) if val_scenes is None else val_scenes
    sizes = {"--scenes": scenes, "--val_scenes": val_scenes, "--questions": questions}
    for flag, count in sizes.items():
        if count < 1:
            raise UserError(f"{flag} must be at least 1, not {count}.")
    loaded = templates if isinstance(templates, list) else load_templates(templates or BUILT_IN)
    splits = COGENT if palette == "cogent" else {"train": palette, "val": palette}
    palettes, counts = {split: _load_palette(name) for split, name in splits.items()}, {}
    with new_folder(out) as folder:
        for split, colours in palettes.items():
            is_scored = not split.startswith("train")
            size = (val_scenes, QUESTIONS_PER_SCENE) if is_scored else (scenes, questions)
            pictures = folder / "images" / split if images else None
            job = Job(split, *size, seed, loaded, colours, pictures, captions)
            counts[split] = _write_split(folder, job)
    return counts


def _load_palette(name: str) -> Palette:
    if name in PALETTES:
        return PALETTES[name]
    try:
        colours = json.loads(Path(name).read_bytes())
        palette = {shape: tuple(colours[shape]) for shape in ATTRIBUTES["shape"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"--palette takes {', '.join(PALETTES)}, cogent or a JSON file that lists the colours "
            f"of cube, sphere and cylinder. {name} is neither: {error}"
        ) from error
    for shape, listed in palette.items():
        if not listed or not set(listed) <= set(ATTRIBUTES["color"]):
            raise UserError(f"{name}: give {shape} some of {', '.join(ATTRIBUTES['color'])}.")
    return palette


def _write_split(folder: Path, job: Job) -> int:
    info = {"generator": GENERATOR, "split": job.split, "seed": job.seed}
    placed = asked = 0
    if job.pictures:
        job.pictures.mkdir(parents=True)
    with (
        _json_list(folder, "scenes", info) as scene_file,
        _json_list(folder, "questions", info) as question_file,
        tqdm(total=job.scenes, desc=f"generate {job.split}", unit=" scenes", disable=None) as bar,
    ):
        for scenes, questions, captions in _chunks(job):
            if captions:
                with (folder / CAPTIONS).open("a") as caption_file:
                    caption_file.writelines(captions)
            scene_file.write((",\n" if placed else "") + ",\n".join(scenes))
            placed += len(scenes)
            for question in questions:
                separator = ",\n" if asked else ""
                question_file.write(f'{separator}{{"question_index": {asked}, {question[1:]}')
                asked += 1
            bar.update(len(scenes))
    return asked


@contextlib.contextmanager
def _json_list(folder: Path, kind: str, info: dict[str, Any]) -> Iterator[TextIO]:
    (folder / kind).mkdir(exist_ok=True)
    with (folder / kind / f"CLEVR_{info['split']}_{kind}.json").open("w") as file:
        file.write(f'{{"info": {json.dumps(info)}, "{kind}": [\n')
        yield file
        file.write("\n]}\n")


def _chunks(job: Job) -> Iterator[Chunk]:
    starts = range(0, job.scenes, SCENES_PER_CHUNK)
    make = functools.partial(_make_chunk, job)
    if len(starts) == 1:
        yield make(0)
        return
    # Forking is unsafe once JAX has started its threads, as it has in a notebook.
    with ProcessPoolExecutor(os.process_cpu_count(), multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(make, starts)


def _make_chunk(job: Job, start: int) -> Chunk:
    rng = random.Random(f"{job.seed}/{job.split}/{start}")
    questioner = Questioner(job.templates, rng)
    chunk = scenes, questions, captions = Chunk([], [], [])
    for index in range(start, min(start + SCENES_PER_CHUNK, job.scenes)):
        filename = f"CLEVR_{job.split}_{index:06d}.png"
        image = {"split": job.split, "image_index": index, "image_filename": filename}
        scene = sample_scene(rng, job.palette)
        if job.pictures:
            while (drawing := draw_scene(scene)).fewest_pixels < MIN_VISIBLE_PIXELS:
                scene = sample_scene(rng, job.palette)
            drawing.picture.save(job.pictures / filename, compress_level=1)
        scenes.append(json.dumps(image | scene))
        questions += [json.dumps(image | asked) for asked in questioner.ask(scene, job.questions)]
        if job.captions:  # by their own chance, so that scenes and questions stay as they were
            texts = caption_scene(scene, random.Random(f"{job.seed}/{filename}"))
            row = {"image": filename, "split": job.split}
            captions += [json.dumps(row | {"caption": text}) + "\n" for text in texts]
    return chunk
