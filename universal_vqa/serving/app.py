"""The page on which runs answer side by side.

Each question comes with its picture, and the server keeps neither. So it has no files to serve or
to delete, and an open page outlives a restart.
"""

import asyncio
import hashlib
import io
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from fastapi import FastAPI, Form, HTTPException, Request, UploadFile
from fastapi.responses import HTMLResponse, PlainTextResponse
from PIL import Image
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from universal_vqa.errors import UserError
from universal_vqa.reporting.drawing import thumbnail
from universal_vqa.reporting.pages import render
from universal_vqa.serving.comparison import Comparison

LARGEST_PICTURE = 50_000_000
LARGEST_REQUEST = LARGEST_PICTURE + 2_000_000  # with its question
# Another site can point its own name at this machine, but cannot make a browser send these.
HOSTS = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data: blob:; style-src 'unsafe-inline'; "
    "script-src 'nonce-{}'; frame-ancestors 'none'"
)


class Example(NamedTuple):
    name: str
    content: bytes
    thumbnail: Image.Image


def read_examples(paths: Sequence[Path]) -> dict[str, Example]:
    """By digest, so that a server which restarts with others cannot mistake one."""
    examples = [Example(path.name, path.read_bytes(), thumbnail(path)) for path in paths]
    return {hashlib.sha256(example.content).hexdigest(): example for example in examples}


def create_app(comparison: Comparison, examples: dict[str, Example]) -> FastAPI:
    app = FastAPI(openapi_url=None, max_body_size=LARGEST_REQUEST)
    app.add_middleware(_for_this_site_only)
    turn = asyncio.Lock()  # a model takes one question at a time

    @app.get("/")
    def page() -> HTMLResponse:
        nonce, members = secrets.token_urlsafe(), comparison.members
        html = render(
            "serve.html", members=members, examples=examples, largest=LARGEST_PICTURE, nonce=nonce
        )
        return HTMLResponse(html, headers={"Content-Security-Policy": POLICY.format(nonce)})

    @app.post("/ask")
    async def ask(
        request: Request,
        question: Annotated[str, Form()] = "",
        example: Annotated[str, Form()] = "",
        upload: UploadFile | None = None,
    ) -> HTMLResponse:
        if not upload and example not in examples:
            gone = "The server no longer has that example. Reload the page."
            raise HTTPException(400, gone if example else "Choose a picture first.")
        picture = upload.file if upload else io.BytesIO(examples[example].content)
        async with turn:
            if await request.is_disconnected():  # a later question has taken its place
                return HTMLResponse(status_code=204)
            try:
                replies = await asyncio.to_thread(comparison.ask, picture, question)
            except UserError as error:
                raise HTTPException(400, str(error)) from None
        return HTMLResponse(render("replies.html", replies=replies))

    return app


def _for_this_site_only(app: ASGIApp) -> ASGIApp:
    """It refuses before any of an upload is read."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers, respond = Headers(scope=scope), app
        if not HOSTS.fullmatch(host := headers.get("host", "")):
            respond = PlainTextResponse("Open this page as 127.0.0.1 or localhost.", 403)
        elif headers.get("origin") not in (None, f"http://{host}"):
            respond = PlainTextResponse("Other sites cannot use this page.", 403)
        await respond(scope, receive, send)

    return guarded
