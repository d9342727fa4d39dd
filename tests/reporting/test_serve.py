import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import uvicorn
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect

from tests.helpers import refusal, uvqa
from tests.reporting.records import FORMULA, LAPTOP, MARKUP, MATHS, PHONE, entry, record
from universal_vqa.serving import server
from universal_vqa.serving.app import LARGEST_PICTURE, LARGEST_REQUEST, create_app, read_examples
from universal_vqa.serving.comparison import MOST_RUNS, Comparison

WAITING = "Choose a picture and type a question."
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


class Site:
    """The page's server in this process, so that a test can hold its answers back or stop it."""

    def __init__(self, comparison, examples):
        self.comparison, self.members, self.examples = comparison, comparison.members, examples
        self.asked, self.port = [], 0
        self.busy, self.free = threading.Event(), threading.Event()
        self.free.set()

    def ask(self, picture, question):
        self.asked.append(question)
        self.busy.set()
        assert self.free.wait(180)
        return self.comparison.ask(picture, question)

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        app = create_app(self, read_examples(self.examples))
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self.free.set()
        self.server.should_exit = True
        self.thread.join()


@pytest.fixture(scope="module")
def pictures(awkward_run):
    return [awkward_run.parent / f"pictures/{number}.png" for number in range(3)]


@pytest.fixture(scope="module")
def comparison(awkward_run, untrained, tmp_path_factory):
    twin = shutil.copytree(awkward_run, tmp_path_factory.mktemp("runs") / "<i>twin")
    return Comparison([awkward_run, twin, untrained("ban", levels=(2,))])


@pytest.fixture
def site(comparison, pictures, page):
    """With `page` open on it. The browser may complain of nothing, and ask no other host."""
    (site := Site(comparison, pictures[:2])).start()
    requests, complaints, url = [], [], f"http://127.0.0.1:{site.port}/"
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
    with contextlib.ExitStack() as stack:
        stack.callback(site.stop)
        page.goto(url)
        yield site
    assert not complaints and all(each.startswith((url, "data:", "blob:")) for each in requests)


@pytest.fixture
def client(comparison, pictures):
    return TestClient(create_app(comparison, read_examples(pictures[:1])), "http://127.0.0.1")


def ask(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_role("button", name="Ask").click()


def pick(page, number=0):
    page.get_by_role("button", name=f"Example {number}.png").click()


def upload(page, path):
    page.get_by_label("Picture", exact=True).set_input_files(path)


def status(page):
    return expect(page.get_by_role("status"))


def test_answers_are_those_of_ask_and_text_stays_text(site, page, pictures):
    upload(page, pictures[2])
    ask(page, question := f"猫 {MARKUP} {MATHS} {FORMULA}")
    status(page).to_have_text(question)
    expect(page.locator(".reply h2")).to_have_text([member.name for member in site.members])
    for member, reply in zip(site.members, page.locator(".reply").all(), strict=True):
        answers = member.model.answer(pictures[2], question, top=3)
        expect(reply.locator("li")).to_have_text([f"{a}{score:.2f}" for a, score in answers])
    assert {answer for answer, _ in answers} == {"<i>yes</i>", FORMULA}
    assert {"run", "<i>twin"} < {member.name for member in site.members}
    assert not page.locator("main :is(i, a, img[src=x])").count()
    assert page.title() == "universal_vqa"
    expect(page.locator(".caveat").first).to_contain_text("never seen in training: 猫")
    expect(page.locator("main")).to_contain_text("The heat map is yellow where")
    widths = page.locator("main img").evaluate_all("all => all.map(x => x.naturalWidth)")
    assert widths == [420] * 4


def test_each_mistake_has_its_own_message(site, page, tmp_path):
    ask(page, "What?")
    status(page).to_have_text("Choose a picture first.")
    (mine := tmp_path / "mine.png").write_text("no picture")
    upload(page, mine)
    ask(page, "What?")
    status(page).to_contain_text("The file is not a picture in JPEG")
    os.truncate(mine, LARGEST_PICTURE + 1)
    upload(page, mine)
    status(page).to_have_text("mine.png is larger than 50 MB. Shrink it.")
    pick(page)
    ask(page, "")
    status(page).to_have_text("A question needs a word.")
    ask(page, "a" * 10_001)
    status(page).to_have_text("That question has 10,001 characters. The limit is 10,000.")


def test_another_picture_clears_answers_and_errors(site, page, pictures):
    remove = page.get_by_role("button", name="Remove picture").click
    for change in (lambda: pick(page, 1), lambda: upload(page, pictures[2]), remove):
        for question, said in (("What?", "What?"), ("", "A question needs a word.")):
            pick(page)
            ask(page, question)
            status(page).to_have_text(said)
            change()
            status(page).to_have_text(WAITING)
            expect(page.locator("main :is(li, img)")).to_have_count(0)


def test_an_answer_about_the_previous_picture_never_arrives(site, page):
    site.free.clear()
    pick(page)
    ask(page, "What?")
    assert site.busy.wait(180)
    with page.expect_event("requestfailed"):  # the page has withdrawn its question
        pick(page, 1)
    site.stop()  # which lets the answer out, and waits for it
    status(page).to_have_text(WAITING)
    expect(page.locator("main li")).to_have_count(0)


def test_the_last_question_is_answered(site, page):
    site.free.clear()
    pick(page)
    ask(page, "First?")
    assert site.busy.wait(180)
    ask(page, "Second?")
    with page.expect_event("requestfailed"):
        ask(page, "Third?")
    status(page).to_have_text("Answering…")
    site.free.set()
    status(page).to_have_text("Third?")
    expect(page.locator(".caveat").first).to_contain_text("third")
    assert site.asked == ["First?", "Third?"]


def test_it_reconnects_with_the_same_upload(site, page, pictures, tmp_path):
    upload(page, mine := Path(shutil.copy(pictures[2], tmp_path)))
    site.stop()
    ask(page, "What?")
    status(page).to_contain_text("The server is not running")
    mine.unlink()
    site.examples = pictures[1:]
    site.start()
    status(page).to_have_text("What?")
    expect(page.locator(".reply")).to_have_count(3)
    pick(page)
    ask(page, "What?")
    status(page).to_contain_text("no longer has that example")


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_all_three_answers_come_into_view(site, page, screen):
    page.set_viewport_size(screen)
    pick(page)
    ask(page, "What zebra?")
    status(page).to_have_text("What zebra?")
    status(page).to_be_in_viewport()
    for reply in page.locator(".reply").all():
        expect(reply.locator("li").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]


def test_it_serves_no_file_and_fetches_nothing(client, pictures):
    assert "default-src 'none'" in client.get("/").headers["Content-Security-Policy"]
    for path in (pictures[0], "/serve.js", "/docs", "/openapi.json"):
        assert client.get(str(path)).status_code == 404
    for field in ("example", "upload"):
        for value in (str(pictures[0]), "http://other.invalid/0.png"):
            assert client.post("/ask", data={field: value, "question": "What?"}).is_client_error
    assert client.post("/ask", files={"upload": bytes(LARGEST_REQUEST)}).status_code == 413


@pytest.mark.parametrize("header", [{"Host": "other.invalid"}, {"Origin": "http://other.invalid"}])
def test_it_answers_only_its_own_page(client, pictures, header):
    form = {"data": {"question": "What?"}, "files": {"upload": pictures[0].read_bytes()}}
    assert client.post("/ask", **form).status_code == 200
    assert client.post("/ask", **form, headers=header).status_code == 403
    assert client.get("/", headers=header).status_code == 403


def test_the_command_connects_to_nothing_and_leaves_nothing(awkward_run, page, tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "0.png")
    with subprocess.Popen(
        [sys.executable, "-c", WATCHED, "serve", awkward_run, "--port=0", "--examples", tmp_path],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            printed = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+", printed)):
                printed += (line := process.stdout.readline())
                assert line, printed
            page.goto(url[0])
            pick(page)
            ask(page, "What?")
            expect(page.locator(".reply h2")).to_have_text(["run"])
        finally:
            process.terminate()
        printed += process.communicate(timeout=180)[0]
    assert "OUTBOUND" not in printed and "Traceback" not in printed, printed
    assert list(tmp_path.iterdir()) == [tmp_path / "0.png"]


def test_with_no_run_it_shows_the_pretrained_model(monkeypatch):
    served = []
    monkeypatch.setattr(server, "serve", lambda runs, *_: served.extend(runs))
    uvqa("serve")
    assert served == [Path("Salesforce/blip-vqa-base")]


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
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert 'pip install ".[serve]"' in refusal("serve", tmp_path)
