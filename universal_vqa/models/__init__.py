"""The answering models, one file each."""

from universal_vqa.errors import choose
from universal_vqa.models.ban import Ban
from universal_vqa.models.encoder import Encoder
from universal_vqa.models.interface import Model
from universal_vqa.models.mac import Mac
from universal_vqa.models.qcg import Qcg
from universal_vqa.models.ramen import Ramen
from universal_vqa.models.rn import Rn
from universal_vqa.models.updn import UpDn

MODELS: dict[str, type[Model]] = {
    "ramen": Ramen,
    "updn": UpDn,
    "ban": Ban,
    "qcg": Qcg,
    "mac": Mac,
    "rn": Rn,
    "encoder": Encoder,
}


def model_class(name: str) -> type[Model]:
    return choose(MODELS, name, "model")
