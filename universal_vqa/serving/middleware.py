"""What the web page's server refuses.

Gradio has routes that fetch any public address for a visitor, and it downloads a file that a
request names by address. So only the routes that the page uses are let through.
"""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# Another site can point its own name at this machine, but cannot make a browser send these.
HOSTS = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
ROUTES = re.compile(
    r"/|/config|/theme\.css|/favicon\.ico|/manifest\.json|/(assets|static|svelte)/.+"
    r"|/gradio_api/(info|upload|upload_progress|queue/join|queue/data|run/predict|heartbeat/\w+)"
    r"|/gradio_api/file=(/|[A-Za-z]:[\\/]).+"
)
# With this the browser, too, talks to no other host. Gradio's own scripts need the two "unsafe"s.
POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"


async def filter_requests(
    request: Request, handle: Callable[[Request], Awaitable[Response]]
) -> Response:
    if refusal := await _refusal(request):
        return PlainTextResponse(refusal, 403)
    response = await handle(request)
    response.headers["Content-Security-Policy"] = POLICY
    return response


async def _refusal(request: Request) -> str:
    host, path = request.headers.get("host", ""), request.scope["path"]
    if not HOSTS.fullmatch(host):
        return "Open this page as 127.0.0.1 or localhost."
    if request.headers.get("origin") not in (None, f"http://{host}"):
        return "Other sites cannot use this page."
    if not ROUTES.fullmatch(path):
        return "This is no part of the page."
    if request.method == "POST" and path != "/gradio_api/upload":
        try:
            json.loads(await request.body(), object_hook=_refuse_addresses)
        except ValueError as error:
            return str(error)
    return ""


def _refuse_addresses(fields: dict[str, Any]) -> dict[str, Any]:
    if "://" in str(fields.get("path")):
        raise ValueError("Upload the picture: this server fetches nothing.")
    return fields
