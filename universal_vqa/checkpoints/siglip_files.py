"""A published SigLIP or SigLIP 2, of a fixed resolution."""

import numpy as np
import safetensors
from jaxtyping import Float32, Int

from universal_vqa.checkpoints.transformer_files import COMMON_RENAMINGS, TransformerFiles
from universal_vqa.layers.state import Arrays
from universal_vqa.text.siglip import TextSettings, TextTower
from universal_vqa.vision.siglip import SiglipPyramid

SIGLIP = "google/siglip2-base-patch16-224"
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
# A config.json leaves out what is as in the base model.
BASE = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}
# To paths in `SiglipPyramid` or in `TextTower`.
RENAMINGS = {
    r"^vision_model\.head\.(layer)?": "",
    r"^vision_model\.(encoder\.|embeddings\.)?": "vit.",
    r"^text_model\.(encoder\.|embeddings\.|final_layer_)?": "",
    r"in_proj_": "qkv.",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "merge",
    **COMMON_RENAMINGS,
}


class SiglipFiles(TransformerFiles):
    renamings, unused = RENAMINGS, ("position_ids", "token_embedding.kernel")

    def __init__(self, name: str):
        super().__init__(name, SIGLIP)
        config = self.config()
        if not isinstance(config, dict) or config.get("model_type") != "siglip":
            raise self.error(f"{self.origin} is not a SigLIP of a fixed resolution.")
        with self._reading_settings():
            self.vit = self._vit(BASE | config["vision_config"], False)
            text = BASE | config["text_config"]
            self.text = TextSettings(
                **self._stack(text),
                positions=text["max_position_embeddings"],
                outputs=self.vit.width,
            )

    def tower_arrays(self, dtype: str) -> Arrays:
        """By their paths in `SiglipPyramid`, whatever its grids, with kernels of that type."""
        return self._read("vision_model.", lambda: SiglipPyramid(self.vit, [1]), dtype, ("",))

    def text_arrays(self, dtype: str) -> Arrays:
        return self._read("text_model.", lambda: TextTower(self.text), dtype, ("",))

    def token_vectors(self, tokens: Int[np.ndarray, "..."]) -> Float32[np.ndarray, "... D"]:
        """The table is most of the file, so only these rows are read."""
        rows, places = np.unique(tokens, return_inverse=True)
        for file in self._weight_files():
            with safetensors.safe_open(file, "numpy") as opened:
                if TOKEN_TABLE in opened.keys():  # noqa: SIM118
                    table = opened.get_slice(TOKEN_TABLE)
                    found = np.concatenate([table[i : i + 1] for i in rows.tolist()], dtype="f4")
                    return found[places.reshape(tokens.shape)]
        raise self.error(f"{self.origin} has no table of tokens.")
