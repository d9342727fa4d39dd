import contextlib
import io
import json

from tests.helpers import uvqa


def score_command(kind, source, split, predictions):
    return ["score", kind, "--source", source, "--split", split, "--predictions", predictions]


def scored(kind, source, split, predictions, *flags):
    """What `uvqa score --json` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        uvqa(*score_command(kind, source, split, predictions), "--json", *flags)
    return json.loads(printed.getvalue())
