"""`uvqa serve`: a server that only this machine can reach."""

import socket
from collections.abc import Sequence
from pathlib import Path

from universal_vqa.errors import UserError, require_extra
from universal_vqa.serving.comparison import Comparison

LOOPBACK = "127.0.0.1"


def serve(
    runs: Sequence[Path], port: int, examples: Sequence[Path] = (), extractor_from: str = ""
) -> None:
    """Until interrupted. Port 0 is any free one."""
    require_extra("serve", "fastapi", "The web page")
    import uvicorn

    from universal_vqa.serving.app import create_app, read_examples

    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port} ({error}). Give another --port.") from error
    with listener:
        offered = read_examples(examples)  # before the models, which are slow to load
        app = create_app(Comparison(runs, extractor_from), offered)
        print(f"Open http://{LOOPBACK}:{listener.getsockname()[1]} (Ctrl-C stops it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none")).run(
            [listener]
        )
