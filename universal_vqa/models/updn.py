"""UpDn: Anderson et al., "Bottom-Up and Top-Down Attention" (CVPR 2018).

    q = GRU(words)
    a = softmax_i(w . (f(r_i) * f(q)))      one look at the regions
    j = f(sum_i a_i r_i) * f(q)

Each f is a weight-normalised layer of its own with a ReLU. This is the form that "Answer Them
All!" ran; the original has gated tanh layers and scores a concatenation.
"""

import dataclasses
import functools

from flax import nnx

from universal_vqa.layers.attention import attend
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes


@dataclasses.dataclass(frozen=True)
class UpDnSettings:
    word_width: int = 300
    question_width: int = 1024
    width: int = 1024
    attention_dropout: float = 0.2
    classifier_dropout: float = 0.5


RECIPE = Recipe(
    published={"epochs": 30, "batch_size": 512, "optimizer.rate": 2e-3, "optimizer.clip": 0.25},
    by_dataset={name: {"batch_size": 64} for name in ("clevr", "cogent")},
    narrow={
        "network.word_width": 32,
        "network.question_width": 80,
        "network.width": 128,
        "network.attention_dropout": 0.0,
        "network.classifier_dropout": 0.0,
    },
)


class UpDn(Model):
    Settings, recipe = UpDnSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: UpDnSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        question, width = settings.question_width, settings.width
        linear = functools.partial(WeightNormLinear, rngs=rngs)

        self.words = WordTable(sizes.words, settings.word_width, rngs=rngs)
        self.question = GRU(settings.word_width, question, rngs=rngs)
        self.key, self.query = linear(sizes.features, width), linear(question, width)
        self.score = linear(width, 1)
        self.value, self.gate = linear(sizes.features, width), linear(question, width)
        self.hidden = linear(width, 2 * width)
        self.classifier = linear(2 * width, sizes.answers)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        settings = self.settings
        q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask).summary

        match = nnx.relu(self.key(batch.regions)) * nnx.relu(self.query(q))[:, None]
        scores = self.score(mode.dropout(match, settings.attention_dropout))
        attended, attention = attend(scores, batch.regions, batch.region_mask)
        joint = nnx.relu(self.value(attended)) * nnx.relu(self.gate(q))

        hidden = nnx.relu(self.hidden(joint))
        logits = self.classifier(mode.dropout(hidden, settings.classifier_dropout))
        return Output(logits, {"question": q, "region_attention": attention[:, None]})
