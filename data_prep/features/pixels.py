"""The job that runs a region network over a dataset's pictures."""

import collections
import dataclasses
import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import grain
import jax
from jax.experimental import multihost_utils
from tqdm import tqdm

from data_prep.datasets import release_class
from data_prep.features.request import Request
from universal_vqa.data.catalog import Dataset
from universal_vqa.data.examples import find_store
from universal_vqa.data.feature_store import (
    BOX_BYTES,
    Extractor,
    FeatureStore,
    StoreWriter,
    repair_store,
    writing_store,
)
from universal_vqa.data.question import content_of
from universal_vqa.errors import UserError
from universal_vqa.inference.extraction import Extraction
from universal_vqa.parallel import distributed
from universal_vqa.vision.interface import RegionNetwork, are_present

logger = logging.getLogger(__name__)

# How many pixels a device's network takes at once: what suits a CPU's cache, or fills a GPU.
CPU_PIXELS, ACCELERATOR_PIXELS = 1 << 18, 1 << 24
MAX_DEVICE_BATCH = 128
MAX_DECODERS = 16
# A shard is closed after this long, or after this share of the time so far if that is longer.
COMMIT_SECONDS, COMMIT_SHARE = 20, 0.1
NAMED_FAILURES = 10


def extract(request: Request) -> Path:
    """With any `RegionNetwork`. What the request leaves open follows the store."""
    begun = request.begun
    origin = str(request.origin or (begun.origin if begun else ""))
    options = {**(begun.settings["options"] if begun else {}), **request.options}
    pictures = find_pictures(request)
    return run_over(
        pictures, Extraction.of_kind(request.kind, origin, {"options": options}), request
    )


def extract_missing(request: Request, extractor: Extractor, skip_missing: bool) -> None:
    """With a run's own extractor. Under `skip_missing`, only if no image has features."""
    folder = find_store(request.dataset.feature_folder(""), extractor, request.name)
    stored = FeatureStore(folder).rows if folder else {}
    present = (image in stored for images in request.images_by_split.values() for image in images)
    if any(present) if skip_missing else all(present):
        return
    logger.info(f"{request.dataset.name} lacks features from the run's extractor. Extracting them.")
    request = dataclasses.replace(request, name=extractor.kind)
    try:
        pictures = find_pictures(request)
        extraction = Extraction.matching(extractor, str(request.origin or ""))
    except UserError as error:
        raise UserError(
            f"{error}\n--images and --from say where the pictures and the extractor's weights are "
            "now. --skip_missing scores only the questions that have features."
        ) from error
    run_over(pictures, extraction, request)


def picture_files(dataset: Dataset, given: Path | None) -> dict[str, Path]:
    """By image key, from the folder given or else from beside the questions."""
    source = Path(dataset.source)
    folder = given or (source.parent if source.is_file() else source)
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder of pictures with --images.")
    return release_class(dataset.kind).pictures(dataset, folder)


def find_pictures(request: Request) -> dict[str, Path]:
    """The files of the images that questions ask about. Some may have none."""
    dataset = request.dataset
    files = picture_files(dataset, request.images)
    wanted = sorted(set().union(*request.images_by_split.values()))
    if files.keys().isdisjoint(wanted):
        raise UserError(
            f"None of the {len(wanted):,} pictures of {dataset.name}, such as {wanted[0]}, is with "
            f"{request.images or dataset.source}. Unzip them, and give their folder with --images."
        )
    return {image: files[image] for image in wanted if image in files}


def run_over(pictures: Mapping[str, Path], extraction: Extraction, request: Request) -> Path:
    """Adds what the store lacks. Bad pictures are named once all the others are done."""
    part, parts = jax.process_index(), jax.process_count()
    with distributed.first_process_first():
        folder = request.folder_for(extraction.extractor)
        if distributed.is_first_process():
            repair_store(folder)
    pictures = dict({content_of(image): (image, path) for image, path in pictures.items()}.values())
    with writing_store(folder, extraction.extractor, part) as writer:
        _check_room(sum(image not in writer for image in pictures), extraction, folder)
        # Shares are fixed before looking at the store, which the other processes are filling.
        share = itertools.islice(pictures.items(), part, None, parts)
        jobs = [(image, path) for image, path in share if image not in writer]
        failures = _extract(jobs, extraction, writer) if jobs else []
    if parts > 1:
        multihost_utils.sync_global_devices("extracted")
    if failures:
        unnamed = len(failures) - NAMED_FAILURES
        more = [f"and {unnamed:,} more"] if unnamed > 0 else []
        heading = (
            f"{len(failures):,} of the pictures gave no features; the others are stored. Replace "
            "them and run `uvqa extract` again, or train with --skip_missing."
        )
        raise UserError("\n  ".join([heading, *failures[:NAMED_FAILURES], *more]))
    return folder


def device_batch(network: RegionNetwork, platform: str) -> int:
    pixels = CPU_PIXELS if platform == "cpu" else ACCELERATOR_PIXELS
    return min(max(1, pixels // network.pixels_seen()), MAX_DEVICE_BATCH)


def _check_room(images: int, extraction: Extraction, folder: Path) -> None:
    regions, width = extraction.network.region_count, extraction.network.width
    needed, free = images * regions * (BOX_BYTES + 2 * width), shutil.disk_usage(folder).free
    plan = (
        f"{images:,} pictures to do, {regions} regions of {width:,} values each, need "
        f"{tqdm.format_sizeof(needed, 'B')} in {folder} ({tqdm.format_sizeof(free, 'B')} free)."
    )
    if needed > free:
        raise UserError(f"{plan} Make room, or move the data folder to a larger disk.")
    if images:
        logger.info(plan)


def _extract(
    jobs: list[tuple[str, Path]], extraction: Extraction, writer: StoreWriter
) -> list[str]:
    """While the devices work on one batch, threads decode the next and the last is written."""
    devices, failures = jax.local_devices(), []
    size = device_batch(extraction.network, devices[0].platform) * len(devices)
    run = extraction.on(devices)
    hidden = None if jax.process_index() == 0 else True
    bar = tqdm(total=len(jobs), desc=extraction.extractor.kind, unit=" images", disable=hidden)

    def readable() -> Iterator[tuple[str, Any]]:
        for (image, _), fitted in zip(jobs, _decoded(jobs, extraction, 2 * size), strict=True):
            if isinstance(fitted, UserError):
                failures.append(str(fitted))
                bar.update()
            else:
                yield image, fitted

    def launched() -> Iterator[tuple[list[str], Any]]:
        queue, running = readable(), collections.deque[tuple[list[str], Any]]()
        while batch := dict(itertools.islice(queue, size)):
            # The last batch is filled with copies, so that nothing compiles twice.
            filled = itertools.islice(itertools.cycle(batch.values()), size)
            running.append((list(batch), run(list(filled))))
            if len(running) > 1:
                yield running.popleft()
        yield from running

    started = committed = time.monotonic()
    with bar:
        for images, found in launched():
            for image, features, boxes in zip(images, *jax.device_get(found), strict=False):
                kept = are_present(boxes)
                writer.add(image, features[kept], boxes[kept])
            bar.update(len(images))
            now = time.monotonic()
            if now - committed > max(COMMIT_SECONDS, COMMIT_SHARE * (now - started)):
                writer.commit()
                committed = now
    return failures


def _decoded(jobs: list[tuple[str, Path]], extraction: Extraction, ahead: int) -> Iterator[Any]:
    """Each picture as the network takes it, or the reason why not."""

    def decode(job: tuple[str, Path]) -> Any:
        try:
            return extraction.fit(job[1])
        except UserError as error:
            return error

    threads = min(os.process_cpu_count() or 1, MAX_DECODERS)
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(ahead, threads))
    return iter(grain.MapDataset.source(jobs).map(decode).to_iter_dataset(options))
