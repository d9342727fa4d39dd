"""RAMEN: Shrestha, Kafle and Kanan, "Answer Them All!" (CVPR 2019), section 3.

    q   = BiGRU(words)
    c_i = BatchNorm([r_i ; q])                      early fusion
    b_i = ResidualMLP(c_i)                          bimodal embedding
    a   = BiGRU(BatchNorm([BatchNorm(b_i) ; q]))    late fusion, and aggregation over regions

The two later norms, the bidirectional question encoder and the dropout are not in the paper, but
are in its authors' code. Unlike that code, both GRUs and all norms skip padding.
"""

import dataclasses

from flax import nnx
from jaxtyping import Array, Bool, Float

from universal_vqa.layers.linear import Linear
from universal_vqa.layers.mode import Mode
from universal_vqa.layers.norm import BatchNorm, DoubleBatchNorm, NormalizedLinear
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes

RESIDUAL_LAYERS = 3


@dataclasses.dataclass(frozen=True)
class RamenSettings:
    word_width: int = 300
    question_width: int = 512  # in each direction
    projection_width: int = 1024
    aggregator_width: int = 1024  # in each direction
    classifier_width: int = 2048
    question_dropout: float = 0.0
    classifier_dropout: float = 0.5
    # The ablations of Table 5.
    early_fusion: bool = True
    late_fusion: bool = True
    mean_pooling: bool = False


RECIPE = Recipe(
    published={
        "optimizer.rate": 5e-4,
        "optimizer.clip": 50.0,
        "schedule.first_epochs": (0.5, 1.0, 1.5, 2.0),
        "schedule.step_from": 11,
    },
    by_dataset={name: {"network.question_dropout": 0.5} for name in ("vqa1", "vqa2", "vqacp2")},
    narrow={
        "network.word_width": 32,
        "network.question_width": 32,
        "network.projection_width": 64,
        "network.aggregator_width": 48,
        "network.classifier_width": 128,
        "network.classifier_dropout": 0.0,
    },
    demo={
        "network.word_width": 16,
        "network.question_width": 24,
        "network.projection_width": 48,
        "network.aggregator_width": 32,
    },
    ablations={
        "no_early_fusion": {"network.early_fusion": False},
        "no_late_fusion": {"network.late_fusion": False},
        "mean_pooling": {"network.mean_pooling": True},
    },
)


class Ramen(Model):
    Settings, recipe = RamenSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: RamenSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        question, width = 2 * settings.question_width, settings.projection_width
        early = [sizes.features, question] if settings.early_fusion else [sizes.features]
        late = [width, question] if settings.late_fusion else [width]

        self.words = WordTable(sizes.words, settings.word_width, rngs=rngs)
        self.question = GRU(settings.word_width, settings.question_width, directions=2, rngs=rngs)
        self.projection = NormalizedLinear(early, width, rngs=rngs)
        self.residual = nnx.List(Linear(width, width, rngs=rngs) for _ in range(RESIDUAL_LAYERS))
        if settings.late_fusion:
            self.bimodal_norm: DoubleBatchNorm | BatchNorm = DoubleBatchNorm(width)
            self.question_norm = BatchNorm(question)
        else:
            self.bimodal_norm = BatchNorm(width)
        if not settings.mean_pooling:
            self.aggregator = GRU(late, settings.aggregator_width, directions=2, rngs=rngs)
        aggregated = late if settings.mean_pooling else [2 * settings.aggregator_width]
        self.hidden = Linear(aggregated, settings.classifier_width, rngs=rngs)
        self.classifier = Linear(settings.classifier_width, sizes.answers, rngs=rngs)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        settings, mask = self.settings, batch.region_mask
        q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask).summary
        q = mode.dropout(q, settings.question_dropout)

        early = [batch.regions, q] if settings.early_fusion else [batch.regions]
        bimodal = nnx.swish(self.projection(early, mask, mode))
        for layer in self.residual:
            bimodal = nnx.swish(bimodal + layer(bimodal))

        late = [self.bimodal_norm(bimodal, mask, mode)]
        if settings.late_fusion:
            late.append(self.question_norm(q, mask.sum(1), mode))
        if settings.mean_pooling:
            aggregated = [_masked_mean(late[0], mask), *late[1:]]
        else:
            aggregated = [self.aggregator(*late, mask=mask).summary]

        hidden = nnx.swish(self.hidden(*aggregated))
        logits = self.classifier(mode.dropout(hidden, settings.classifier_dropout))
        return Output(logits, {"question": q, "bimodal": bimodal})


def _masked_mean(x: Float[Array, "B N H"], mask: Bool[Array, "B N"]) -> Float[Array, "B H"]:
    return x.mean(1, where=mask[..., None])
