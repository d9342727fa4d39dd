"""Captions to pairs, streaming and on all cores."""

import collections
import contextlib
import dataclasses
import gc
import itertools
import logging
import multiprocessing
import os
import textwrap
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

import msgspec
from tqdm import tqdm

from data_prep.captions.grouping import Chunk, grouped
from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.reading import holds_pairs, read_captions
from data_prep.captions.records import METHODS, Caption, Pair
from data_prep.captions.rewriting.options import Rewriting
from data_prep.datasets.coco import CocoRelease, names_coco
from data_prep.datasets.rows import Row
from data_prep.datasets.table import Table
from universal_vqa.errors import UserError, choose
from universal_vqa.files import replacing

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Options:
    seed: int = 0
    pipeline: str = ""  # see `load_pipeline`
    methods: tuple[str, ...] = ()  # of METHODS; empty is all that are set up
    workers: int = 0  # 0 is one for each core; the pairs are the same for any number
    rewriting: Rewriting = dataclasses.field(default_factory=Rewriting)

    def __post_init__(self) -> None:
        for method in self.methods:
            choose(dict.fromkeys(METHODS), method, "method")
        for method, flag in (("paraphrase", "paraphraser"), ("back_translation", "translator")):
            if method in self.methods and not getattr(self.rewriting, flag):
                raise UserError(f"The method {method} needs a T5. Add --rewrite, or --{flag}.")
        if self.workers < 0:
            raise UserError("--workers must be at least 1, or 0 for one on each core.")


def synthesize(
    path: Path, options: Options = Options(), captions: Iterable[Caption] | None = None
) -> Iterator[Pair]:
    """The pairs of the captions at `path`, or of those given. Those of one image are adjacent."""
    if holds_pairs(path):
        raise UserError(f"{path} already holds questions. Give a file of captions.")
    with grouped(path, captions) as (count, chunks):
        pairs = _pairs(chunks, count, options)
        if options.rewriting:
            from data_prep.captions.rewriting.stream import rewritten

            nlp = load_pipeline(options.pipeline)
            pairs = rewritten(pairs, options.rewriting, nlp, options.seed)
        yield from (pair for pair in pairs if pair.method in (options.methods or METHODS))


def write_pairs(table: Table, out: Path, options: Options) -> collections.Counter[tuple[str, str]]:
    """Synthesises into a JSONL file, and counts the pairs of each method and type."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    path, table.embedded.folder = table.path, out.with_name(f"{out.stem}_pictures")
    of_coco: set[str] = set()  # whose pairs say so, and so can share COCO's features

    def name(row: Row) -> str:
        image = table.image(row)
        if names_coco(row.cells):
            of_coco.add(image)
        return image

    with replacing(out) as partial, partial.open("wb") as file:
        for pair in synthesize(path, options, read_captions(table, name)):
            origin = {}
            if pair.image in of_coco:
                origin["coco_id"] = CocoRelease.key_of(Path(pair.image).stem)
            file.write(msgspec.json.encode(pair._asdict() | origin) + b"\n")
            counts[pair.method, pair.type] += 1
        if not counts:
            raise UserError(f"No question could be made from {path}. Captions must be in English.")
    return counts


@dataclasses.dataclass
class Tally:
    """How much was read, and how much of it gave nothing."""

    captions: int = 0
    pictures: int = 0
    barren_captions: int = 0
    barren_pictures: int = 0
    example: str = ""

    def add(self, chunk: Chunk, pairs: Iterable[Pair]) -> None:
        fruitful = {(pair.image, pair.caption) for pair in pairs}
        for captions in chunk:
            barren = [c for c in captions if (c.image, c.text) not in fruitful]
            self.captions += len(captions)
            self.pictures += 1
            self.barren_captions += len(barren)
            if len(barren) == len(captions):
                self.barren_pictures += 1
                self.example = self.example or textwrap.shorten(barren[0].text, 80)

    def report(self) -> None:
        logger.info(
            f"Read {self.captions:,} captions of {self.pictures:,} pictures; "
            f"{self.barren_captions:,} of the captions gave no question."
        )
        if self.barren_pictures:
            logger.warning(
                f"Left out {self.barren_pictures:,} of {self.pictures:,} pictures that got no "
                f"question, first the one captioned {self.example!r}. A caption should say in "
                "English what is to be seen."
            )


def _pairs(chunks: Iterator[Chunk], count: int, options: Options) -> Iterator[Pair]:
    tally = Tally()
    with (
        tqdm(total=count, unit=" captions", disable=None, leave=False) as progress,
        contextlib.closing(_answered(chunks, options)) as results,
    ):
        for chunk, pairs in results:
            yield from pairs
            tally.add(chunk, pairs)
            progress.update(sum(map(len, chunk)))
    tally.report()


def _answered(chunks: Iterator[Chunk], options: Options) -> Generator[tuple[Chunk, list[Pair]]]:
    """In order. Only a few chunks are under way at a time, however slowly the pairs are taken."""
    first = list(itertools.islice(chunks, options.workers or os.process_cpu_count()))
    jobs = enumerate(itertools.chain(first, chunks))
    if len(first) == 1:
        yield from (_work(number, chunk, options.seed, options.pipeline) for number, chunk in jobs)
        return
    pending: collections.deque[Future] = collections.deque()
    # Collecting garbage seldom saves walking the pipeline's objects again and again.
    spawn = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(len(first), spawn, gc.set_threshold, (50_000,))
    try:
        for number, chunk in jobs:
            pending.append(pool.submit(_work, number, chunk, options.seed, options.pipeline))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _work(number: int, chunk: Chunk, seed: int, pipeline: str) -> tuple[Chunk, list[Pair]]:
    from data_prep.captions.questions import pairs_of

    return chunk, pairs_of(chunk, load_pipeline(pipeline), f"{seed}/{number}")
