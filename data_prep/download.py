"""`uvqa prepare --download`: fetches a release's archives, continuing where it stopped."""

import http.client
import shutil
import urllib.error
import urllib.request
import zipfile
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from tqdm import tqdm

from universal_vqa.errors import UserError
from universal_vqa.files import sole_writer

TIMEOUT_SECONDS = 60


def download(addresses: Sequence[str], folder: Path) -> None:
    """Archives that `folder` already has are left alone."""
    with sole_writer(folder, ".download.lock"):
        for address in addresses:
            path = folder / address.rsplit("/", 1)[1]
            if path.exists():
                continue
            try:
                _fetch(address, path)
            except (OSError, http.client.HTTPException) as error:
                raise UserError(
                    f"Could not download {address} ({error}). Run the command again to continue, "
                    f"or put a copy of {path.name} in {folder}."
                ) from error


def _fetch(address: str, path: Path) -> None:
    partial, version = (path.with_name(f".{path.name}.{end}") for end in ("partial", "version"))
    headers = {}
    if partial.exists() and version.exists():
        # If the file has changed since, the server sends all of it.
        headers = {"Range": f"bytes={partial.stat().st_size}-", "If-Range": version.read_text()}
    try:
        request = urllib.request.Request(address, headers=headers)
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            _receive(response, partial, version, path.name)
    except urllib.error.HTTPError as error:
        if not headers or error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise  # otherwise the last attempt had received every byte
    version.unlink(missing_ok=True)
    if not zipfile.is_zipfile(partial):
        partial.unlink()
        raise OSError("what arrived is not a zip file")
    partial.replace(path)


def _receive(response: http.client.HTTPResponse, partial: Path, version: Path, name: str) -> None:
    continues = response.status == HTTPStatus.PARTIAL_CONTENT
    with partial.open("ab" if continues else "wb") as file:
        version.write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
        size = response.length
        with tqdm.wrapattr(response, "read", size, desc=name, disable=None) as reader:
            shutil.copyfileobj(reader, file)
    if response.length:
        raise OSError(f"the connection closed with {response.length:,} bytes to go")
