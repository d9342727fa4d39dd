"""The answering models, one file each."""

import inspect
from typing import Any

from flax import nnx

from universal_vqa import plugins
from universal_vqa.errors import UserError
from universal_vqa.models.ban import Ban
from universal_vqa.models.encoder import Encoder
from universal_vqa.models.mac import Mac
from universal_vqa.models.matcher import Matcher
from universal_vqa.models.qcg import Qcg
from universal_vqa.models.ramen import Ramen
from universal_vqa.models.rn import Rn
from universal_vqa.models.updn import UpDn

MODELS: dict[str, Any] = {
    "ramen": Ramen,
    "updn": UpDn,
    "ban": Ban,
    "qcg": Qcg,
    "mac": Mac,
    "rn": Rn,
    "encoder": Encoder,
}
ALIGNED_MODELS = {"matcher": Matcher}  # only for features that share a space with text


def model_class(name: str) -> Any:
    """One of ours, or a user's MODULE:CLASS."""
    found = plugins.find(MODELS | ALIGNED_MODELS, name, "model")
    if not (inspect.isclass(found) and issubclass(found, nnx.Module)):
        raise UserError(f"The model {name} must be a subclass of flax.nnx.Module.")
    return found


def default_settings(name: str) -> dict[str, Any]:
    """The arguments of its constructor that have defaults which a config can hold."""
    parameters = inspect.signature(model_class(name).__init__).parameters.values()
    return {
        p.name: p.default for p in parameters if isinstance(p.default, int | float | str | tuple)
    }
