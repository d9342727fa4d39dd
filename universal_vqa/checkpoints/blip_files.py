"""A published BLIP for question answering."""

from collections.abc import Iterator

import numpy as np

from universal_vqa.checkpoints.transformer_files import COMMON_RENAMINGS, TransformerFiles
from universal_vqa.data.feature_store import Extractor
from universal_vqa.layers.state import Arrays
from universal_vqa.models.blip import Blip, BlipSettings
from universal_vqa.vision.vit import Vit

BLIP_VQA = "Salesforce/blip-vqa-base"
ARCHITECTURE = "BlipForQuestionAnswering"

# To paths in `Vit` or in `Blip`.
RENAMINGS = {
    r"^vision_model\.(encoder\.|embeddings\.)?": "",
    r"^text_(encoder|decoder)\.(bert\.)?(encoder|embeddings)\.": r"\1.",
    r"^text_decoder\.cls\.predictions\.(decoder\.)?(?=weight|bias)": "output.",
    r"^text_decoder\.cls\.predictions\.transform(\.dense)?": "transform",
    r"\blayer\.": "layers.",
    r"class_embedding": "class_token",
    r"word_embeddings\.weight": "words",
    r"crossattention": "source_attention",
    r"(?<=attention)\.self": "",
    r"(?<=attention|self_attn)\.(output\.dense|projection)": ".merge",
    r"(?<=attention|transform)(\.output)?\.LayerNorm": "_norm",
    r"output\.LayerNorm": "feed_forward_norm",
    r"LayerNorm": "norm",
    r"intermediate\.dense": "feed_forward.expand",
    r"output\.dense": "feed_forward.contract",
    **COMMON_RENAMINGS,
    r"^(encoder\..*source_attention\.(key|value))\.": r"\1_",
}


class BlipFiles(TransformerFiles):
    renamings, unused = RENAMINGS, ("position_ids", "key_bias")

    def __init__(self, name: str):
        super().__init__(name, BLIP_VQA)
        config = self.config()
        found = config.get("architectures") or () if isinstance(config, dict) else ()
        if ARCHITECTURE not in found:
            other = f"a {found[0]}" if found else "of an unknown architecture"
            raise self.error(f"{self.origin} is {other}, not a {ARCHITECTURE}.")
        ids = self.tokenizer().get_vocab(with_added_tokens=False)
        self.pieces = sorted(ids, key=ids.__getitem__)
        with self._reading_settings():
            self.vit, text = self._vit(config["vision_config"], True), config["text_config"]
            self.settings = BlipSettings(
                **self._stack(text),
                words=text["vocab_size"],
                positions=text["max_position_embeddings"],
                question_start=self.pieces.index("[CLS]"),
                answer_start=text["bos_token_id"],
                end=text["sep_token_id"],
            )

    @property
    def extractor(self) -> Extractor:
        return Extractor("blip", self.vit.width, {"weights": self.digest}, self.origin)

    def tower_arrays(self, dtype: str) -> Arrays:
        """By their paths in `Vit`. Only the kernels of its upper third take that type.

        The lower layers turn a few patches into a store for the whole picture, and the least
        rounding makes them pick others: in bfloat16 throughout, features move by up to 10%.
        """
        upper = tuple(f"layers.{i}." for i in range(2 * self.vit.layers // 3, self.vit.layers))
        return self._read("vision_model.", lambda: Vit(self.vit), dtype, upper)

    def text_arrays(self, dtype: str) -> Arrays:
        """By their paths in `Blip`, with kernels of that type."""
        return self._read("text_", lambda: Blip(self.settings), dtype, ("",))

    def _converted(self, path: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        by_head = self.settings.heads, -1, self.vit.width
        if path.endswith("key_kernel"):
            yield path, array.reshape(by_head)
        elif path.endswith("value_kernel"):
            yield path, array.reshape(by_head).mT
        else:
            yield from super()._converted(path, array)

    def _completed(self, arrays: Arrays, dtype: str) -> Arrays:
        if "decoder.words" in arrays and "output.kernel" not in arrays:  # they are tied
            arrays["output.kernel"] = arrays["decoder.words"].T.astype(dtype)
        return arrays
