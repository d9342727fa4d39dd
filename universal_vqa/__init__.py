"""Visual question answering in JAX and Flax."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from universal_vqa.inference import Respondent


def load(run: str | os.PathLike, extractor_from: str | os.PathLike = "") -> "Respondent":
    """A trained run, ready for `answer(picture, question)`.

    `extractor_from` says where the ResNet or the detector behind its features is, if it has moved.
    """
    from universal_vqa.inference import Respondent  # JAX starts here, not at `import`

    return Respondent(run, extractor_from)
