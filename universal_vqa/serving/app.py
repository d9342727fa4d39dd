"""The page on which runs answer side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastapi
import gradio as gr

from universal_vqa.errors import UserError
from universal_vqa.reporting.pages import render
from universal_vqa.serving.comparison import Comparison
from universal_vqa.serving.middleware import filter_requests

LARGEST_UPLOAD = "50mb"


def create_app(comparison: Comparison, uploads: Path, examples: Sequence[Path]) -> fastapi.FastAPI:
    """Mounted, not launched: `launch` can open a public tunnel."""
    app = fastapi.FastAPI(openapi_url=None)
    app.middleware("http")(filter_requests)
    return gr.mount_gradio_app(
        app,
        _page(comparison, uploads, examples),
        path="/",
        theme=gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"]),
        css=render("serve.css"),
        footer_links=[],
        max_file_size=LARGEST_UPLOAD,
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
    )


def _page(comparison: Comparison, uploads: Path, examples: Sequence[Path]) -> gr.Blocks:
    def answer(picture: dict[str, Any] | None, question: str) -> str:
        try:
            path = Path(picture["path"]).resolve() if picture else None
            if not path or not path.is_relative_to(uploads):
                raise UserError("Drop in a picture first.")
            with path.open("rb") as file:
                return render(
                    "replies.html", question=question, replies=comparison.ask(file, question)
                )
        except UserError as error:
            return render("waiting.html", members=comparison.members, problem=str(error))

    with gr.Blocks(title="universal_vqa", analytics_enabled=False, fill_width=True) as page:
        gr.HTML("<h1>universal_vqa <small>Ask about a picture</small></h1>", elem_id="title")
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                picture = gr.Image(label="Picture", sources="upload", buttons=[], height=280)
                question = gr.Textbox(label="Question", placeholder="What color is the chair?")
                ask = gr.Button("Ask", variant="primary")
                if examples:
                    gr.Examples([str(path) for path in examples], picture, cache_examples=False)
            with gr.Column(scale=3, min_width=300):
                waiting = render("waiting.html", members=comparison.members, problem="")
                replies = gr.HTML(waiting, elem_id="replies", apply_default_css=False)
        # Without Gradio's own decoding, a picture is read exactly as `uvqa ask` reads it. One
        # question is answered at a time, since matplotlib's settings belong to the process.
        events, inputs = [ask.click, question.submit], [picture, question]
        gr.on(events, answer, inputs, replies, preprocess=False, concurrency_limit=1)
    return page
