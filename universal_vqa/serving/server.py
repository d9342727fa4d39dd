"""`uvqa serve`: a server that only this machine can reach, with one private folder to serve."""

import os
import signal
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

from universal_vqa.errors import UserError, require_extra
from universal_vqa.serving.comparison import Comparison
from universal_vqa.vision.pictures import open_picture

LOOPBACK = "127.0.0.1"


def serve(
    runs: Sequence[Path], port: int, examples: Sequence[Path] = (), extractor_from: str = ""
) -> None:
    """Until interrupted. Port 0 is any free one."""
    require_extra("serve", "gradio", "The web page")
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port} ({error}). Give another --port.") from error
    with listener, tempfile.TemporaryDirectory(prefix="uvqa-serve-") as name:
        folder = Path(name).resolve()
        copies = [folder / f"example-{number}.png" for number in range(len(examples))]
        for example, copy in zip(examples, copies, strict=True):
            open_picture(example).save(copy, compress_level=1)
        comparison = Comparison(runs, extractor_from)

        _confine_gradio(folder)  # before it is imported
        import uvicorn

        from universal_vqa.serving.app import create_app

        app = create_app(comparison, folder, copies)
        settings = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted
        print(f"Open http://{LOOPBACK}:{listener.getsockname()[1]} (Ctrl-C stops it)", flush=True)
        uvicorn.Server(settings).run([listener])


def _confine_gradio(folder: Path) -> None:
    """Gradio serves all of its two caches: by default one in the working directory, and one that
    every app on the machine shares. Its other variables can open more folders and routes."""
    for variable in [name for name in os.environ if name.startswith("GRADIO_")]:
        del os.environ[variable]
    os.environ["GRADIO_TEMP_DIR"] = os.environ["GRADIO_EXAMPLES_CACHE"] = str(folder)
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
