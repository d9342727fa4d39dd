"""CLEVR-CoGenT: trained on the colour and shape combinations A, and tested on A and on B."""

import dataclasses
import functools
from collections.abc import Iterator

from data_prep.datasets.clevr import ADDRESS, Clevr
from universal_vqa.data.question import Question

# There is no trainB. A fifth of valB's images serve for fine-tuning, and the rest for testing.
FINE_TUNING, TESTING = "valB_finetune", "valB_test"
FINE_TUNING_SHARE = 0.2


class Cogent(Clevr):
    protocol = dataclasses.replace(
        Clevr.protocol, train_splits=("trainA",), eval_splits=("valA", TESTING)
    )
    pattern = r"CLEVR_([a-z]+[AB])_questions\.json"
    example = "CLEVR_trainA_questions.json"
    official_counts = {}
    downloads = [f"{ADDRESS}CLEVR_CoGenT_v1.0_no_images.zip"]

    def splits(self) -> list[str]:
        divisible = "valB" in self.question_files
        return [*super().splits(), *([FINE_TUNING, TESTING] if divisible else [])]

    def questions(self, split: str) -> Iterator[Question]:
        if split not in (FINE_TUNING, TESTING):
            return super().questions(split)
        first, wanted = self._fine_tuning_images, split == FINE_TUNING
        return (q for q in super().questions("valB") if (q.image in first) == wanted)

    @functools.cached_property
    def _fine_tuning_images(self) -> set[str]:
        images = sorted({question.image for question in self.questions("valB")})
        return set(images[: max(1, round(FINE_TUNING_SHARE * len(images)))])
