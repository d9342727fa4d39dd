"""RAMEN: Shrestha, Kafle and Kanan, "Answer Them All!" (CVPR 2019), section 3.

    q   = BiGRU(words)
    c_i = BatchNorm(r_i ⊕ q)                      equation 1: early fusion
    b_i = F(c_i)                                  a residual MLP gives the bimodal embedding
    a   = BiGRU(BatchNorm(BatchNorm(b_i) ⊕ q))    equation 2: late fusion, and aggregation

The two later norms, the bidirectional question encoder and the dropout are not in the paper, but
are in its authors' code. Unlike that code, both GRUs and all norms skip padding.
"""

import functools

from flax import nnx

from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.fusion import EarlyFusion, LateFusion
from universal_vqa.layers.linear import Linear
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.spatial import twice
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder

RESIDUAL_LAYERS = 3


class Ramen(nnx.Module):
    """Recurrent Aggregation of Multimodal Embeddings Network. The defaults are the paper's.

    The widths of the two GRUs are those of each direction. `early_fusion`, `late_fusion` and
    `mean_pooling` are the ablations of Table 5. `update_bias` and `second_pass` are not the
    paper's. The second shows each region again, so that a narrow GRU need not remember them all.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        question_width: int = 512,
        projection_width: int = 1024,
        aggregator_width: int = 1024,
        classifier_width: int = 2048,
        question_dropout: float = 0.0,
        classifier_dropout: float = 0.5,
        early_fusion: bool = True,
        late_fusion: bool = True,
        mean_pooling: bool = False,
        second_pass: bool = False,
        update_bias: float = 0.0,
        rngs: nnx.Rngs,
    ):
        question, width = 2 * question_width, projection_width
        bigru = functools.partial(GRU, directions=2, update_bias=update_bias, rngs=rngs)
        reader = bigru(word_width, question_width)
        self.question = QuestionEncoder(WordTable(sizes.words, word_width, rngs=rngs), reader)
        self.question_dropout = Dropout(question_dropout, rngs=rngs)

        self.second_pass, features = second_pass, sizes.features + second_pass
        self.early_fusion = EarlyFusion(features, question if early_fusion else 0)
        self.projection = Linear(self.early_fusion.widths, width, rngs=rngs)
        self.residual = nnx.List(Linear(width, width, rngs=rngs) for _ in range(RESIDUAL_LAYERS))
        self.late_fusion = LateFusion(width, question if late_fusion else 0)
        fused = self.late_fusion.widths
        self.aggregator = None if mean_pooling else bigru(fused, aggregator_width)

        self.hidden = Linear(
            fused if mean_pooling else 2 * aggregator_width, classifier_width, rngs=rngs
        )
        self.classifier_dropout = Dropout(classifier_dropout, rngs=rngs)
        self.classifier = Linear(classifier_width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch) -> Output:
        r, mask = batch.regions, batch.region_mask
        if self.second_pass:
            r, mask = twice(r, batch.boxes, mask)
        q = self.question_dropout(self.question(batch).summary)

        c = self.early_fusion(r, q, mask)  # equation 1
        b = nnx.swish(self.projection(*c))  # F, to [B, N, H]
        for layer in self.residual:
            b = nnx.swish(b + layer(b))

        fused = self.late_fusion(b, q, mask)
        if self.aggregator:
            a = [self.aggregator(*fused, mask=mask).summary]  # equation 2
        else:
            a = [fused[0].mean(1, where=mask[..., None]), *fused[1:]]

        logits = self.classifier(self.classifier_dropout(nnx.swish(self.hidden(*a))))
        return Output(logits, {"question": q, "bimodal": b})
