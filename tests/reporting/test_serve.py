import os
import re
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import refusal
from tests.reporting.records import FORMULA, MARKUP, MATHS, entry, record
from universal_vqa.serving.comparison import MOST_RUNS

# The command, with any attempt to look up a name or to connect written down and stopped.
WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("OUTBOUND", event, arguments, flush=True)
        raise OSError("no network")
sys.addaudithook(watch)
from universal_vqa.cli import main
main()
"""


@pytest.fixture(scope="module")
def server(awkward_run, untrained, tmp_path_factory):
    """Among the user's files, and with variables that would make Gradio share and serve them."""
    home = tmp_path_factory.mktemp("home")
    private = [home / name / "private.png" for name in (".", "gradio", ".gradio/cached_examples")]
    for path in [*private, home / "examples/first.png"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(awkward_run.parent / "pictures/0.png", path)
    variables = {"TMPDIR": home, "GRADIO_ALLOWED_PATHS": home, "GRADIO_SERVER_NAME": "0.0.0.0"}
    variables |= {"GRADIO_SHARE": True, "GRADIO_ANALYTICS_ENABLED": True}
    arguments = ["serve", awkward_run, untrained("ban", levels=(2,)), "--port=0"]
    with subprocess.Popen(
        [sys.executable, "-c", WATCHED, *arguments, "--examples=examples"],
        cwd=home,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            printed = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+", printed)):
                printed += (line := process.stdout.readline())
                assert line, printed
            with httpx.Client(base_url=url[0], trust_env=False, timeout=60) as client:
                yield SimpleNamespace(url=url[0], client=client, home=home, private=private)
        finally:
            process.terminate()
        printed += process.communicate(timeout=60)[0]
    assert "OUTBOUND" not in printed and "Traceback" not in printed, printed
    assert not list(home.glob("uvqa-serve-*")), "uploads were left behind"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[offline]).new_page()


def test_in_a_browser(server, page, tmp_path):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("response", lambda reply: reply.ok or complaints.append(reply.url))
    page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(server.url)
    said, ask = page.locator("#replies .asked"), page.get_by_role("button", name="Ask")
    ask.click()
    expect(said).to_have_text("Drop in a picture first.")

    (broken := tmp_path / "broken.png").write_text("no picture")
    page.locator("input[type=file]").set_input_files(broken)
    expect(page.get_by_label("Remove Image")).to_be_visible()
    ask.click()
    expect(said).to_contain_text("is not a picture")
    page.get_by_label("Remove Image").click()

    page.locator("input[type=file]").set_input_files(server.private[0])
    expect(page.get_by_label("Remove Image")).to_be_visible()
    page.get_by_label("Question").fill(question := f"{MARKUP} {MATHS} {FORMULA}")
    page.keyboard.press("Enter")
    expect(said).to_have_text(question)
    expect(page.locator(".reply h2")).to_have_text(["UpDn", "BAN"])
    assert set(page.locator(".reply li bdi").all_inner_texts()) == {"<i>yes</i>", FORMULA}
    assert not page.locator("#replies :is(b, i, a, strong, .katex)").count()
    widths = page.locator("#replies img").evaluate_all("all => all.map(x => x.naturalWidth)")
    assert widths == [420, 848] and page.title() == "universal_vqa"

    page.get_by_label("Remove Image").click()
    page.locator("img[src*=example-0]").click()
    expect(page.get_by_label("Remove Image")).to_be_visible()
    page.get_by_label("Question").fill("What zebra?")
    ask.click()
    expect(page.locator(".caveat").first).to_have_text("never seen in training: zebra")
    assert not complaints
    assert all(url.startswith((server.url, "data:", "blob:")) for url in requests)


def test_it_serves_only_its_examples(server, awkward_run):
    (example,) = server.home.glob("uvqa-serve-*/example-0.png")
    assert server.client.get(f"/gradio_api/file={example}").status_code == 200
    around = f"{example.parent}/%2E%2E/private.png"
    for path in (*server.private, "private.png", around, awkward_run / "config.json"):
        assert server.client.get(f"/gradio_api/file={path}").status_code == 403, path


def test_it_fetches_nothing_and_answers_only_its_own_page(server):
    own = f"{server.url}/favicon.ico"
    for route in ("file", "proxy"):
        assert "no part of the page" in server.client.get(f"/gradio_api/{route}={own}").text
    by_address = {"data": [{"path": own, "meta": {"_type": "gradio.FileData"}}, "What?"]}
    assert "fetches nothing" in server.client.post("/gradio_api/queue/join", json=by_address).text
    assert server.client.get("/config").json()["analytics_enabled"] is False
    for header in ({"Host": "other.invalid"}, {"Origin": "http://other.invalid"}):
        assert server.client.get("/config", headers=header).status_code == 403


def test_runs_that_cannot_be_served_are_named(tmp_path):
    oracle = record(tmp_path / "oracle", entry(50, features="scene"))
    (oracle / "checkpoints/best/1").mkdir(parents=True)
    record(tmp_path / "detector", config="detector_clevr.py")
    record(tmp_path / "emptied", entry(50, features="pyramid"))
    message = refusal("serve", tmp_path, "--port=0")
    assert "oracle takes scene features (oracle), which cannot be computed" in message
    assert "detector answers no questions" in message and "emptied has no checkpoint" in message

    for seed in range(MOST_RUNS + 1):
        run = record(tmp_path / f"many/{seed}", entry(50, features="pyramid"), seed=seed)
        (run / "checkpoints/best/1").mkdir(parents=True)
    assert "Name fewer" in refusal("serve", tmp_path / "many", "--port=0")


def test_other_mistakes(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("serve", tmp_path, "--port", taken.getsockname()[1])
    assert "with pictures" in refusal("serve", tmp_path, "--examples", tmp_path)
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert 'pip install ".[serve]"' in refusal("serve", tmp_path)
