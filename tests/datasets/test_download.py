import http.server
import threading

import pytest

from data_prep.datasets.clevr import Clevr
from tests.datasets.releases import write_clevr, zipped
from tests.helpers import refusal, uvqa
from universal_vqa.data.catalog import open_dataset


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, 0
        server.ranges.append(self.headers["Range"])
        if self.headers["Range"] and self.headers["If-Range"] == server.version:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(server.content):
            self.send_error(416 if start else 404)
            return
        self.send_response(206 if start else 200)
        self.send_header("ETag", server.version)
        self.send_header("Content-Length", len(server.content) - start + server.overstated)
        self.end_headers()
        self.wfile.write(server.content[start : server.stop])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    release = write_clevr(tmp_path / "release", {"val": range(3)})
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content = zipped(release, tmp_path / "release.zip").read_bytes()
        server.version, server.stop, server.overstated, server.ranges = '"1"', None, 0, []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(Clevr, "downloads", [f"http://127.0.0.1:{server.server_port}/c.zip"])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_broken_download_continues_and_a_whole_one_is_not_repeated(server, root):
    server.stop = 100
    assert "Run the command again" in refusal("prepare", "clevr", "--download")
    assert not (root / "downloads/clevr/c.zip").exists()
    server.stop = None
    for _ in range(2):
        uvqa("prepare", "clevr", "--download")
    assert server.ranges == [None, "bytes=100-"]
    assert open_dataset(root, "clevr").splits == {"val": 3}


def test_a_file_that_changed_meanwhile_is_fetched_whole(server, root, tmp_path):
    command = ["prepare", "clevr", "--download", "--source", tmp_path / "here"]
    whole, server.content, server.stop = server.content, b"x" * 500, 100
    refusal(*command)
    server.content, server.stop, server.version = whole, None, '"2"'
    uvqa(*command)
    assert (tmp_path / "here/c.zip").read_bytes() == whole


def test_an_attempt_that_had_every_byte_is_completed(server, root):
    server.overstated = 1
    refusal("prepare", "clevr", "--download")
    uvqa("prepare", "clevr", "--download")
    assert (root / "downloads/clevr/c.zip").read_bytes() == server.content


@pytest.mark.parametrize(("content", "cause"), [(b"", "404"), (b"<html>Moved", "not a zip")])
def test_a_dead_address_says_where_to_put_a_copy(content, cause, server, root):
    server.content = content
    message = refusal("prepare", "clevr", "--download")
    assert cause in message and f"put a copy of c.zip in {root}" in message
    assert not list(root.rglob("*c.zip*"))


def test_a_dataset_without_an_address(root):
    assert "no official address" in refusal("prepare", "vqacp2", "--download")
