"""UpDn: Anderson et al., "Bottom-Up and Top-Down Attention" (CVPR 2018).

    q = GRU(words)
    a = softmax_i(w . (f(r_i) * f(q)))      one look at the regions
    j = f(sum_i a_i r_i) * f(q)

Each f is a weight-normalised layer of its own with a ReLU. This is the form that "Answer Them
All!" ran; the original has gated tanh layers and scores a concatenation.
"""

import functools

from flax import nnx

from universal_vqa.layers.attention import attend
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder


class UpDn(nnx.Module):
    """Bottom-up and top-down attention. The defaults are those of "Answer Them All!"."""

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        question_width: int = 1024,
        width: int = 1024,
        attention_dropout: float = 0.2,
        classifier_dropout: float = 0.5,
        rngs: nnx.Rngs,
    ):
        linear = functools.partial(WeightNormLinear, rngs=rngs)
        reader = GRU(word_width, question_width, rngs=rngs)
        self.question = QuestionEncoder(WordTable(sizes.words, word_width, rngs=rngs), reader)
        self.key, self.query = linear(sizes.features, width), linear(question_width, width)
        self.attention_dropout = Dropout(attention_dropout, rngs=rngs)
        self.score = linear(width, 1)
        self.value, self.gate = linear(sizes.features, width), linear(question_width, width)
        self.hidden = linear(width, 2 * width)
        self.classifier_dropout = Dropout(classifier_dropout, rngs=rngs)
        self.classifier = linear(2 * width, sizes.answers)

    def __call__(self, batch: Batch) -> Output:
        r, q = batch.regions, self.question(batch).summary

        match = nnx.relu(self.key(r)) * nnx.relu(self.query(q))[:, None]  # [B, N, H]
        attended, a = attend(self.score(self.attention_dropout(match)), r, batch.region_mask)
        j = nnx.relu(self.value(attended)) * nnx.relu(self.gate(q))

        logits = self.classifier(self.classifier_dropout(nnx.relu(self.hidden(j))))
        return Output(logits, {"question": q, "region_attention": a[:, None]})
