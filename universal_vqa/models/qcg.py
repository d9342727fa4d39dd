"""QCG: Norcliffe-Brown, Vafeias and Parisot, "Learning Conditioned Graph Structures for
Interpretable Visual Question Answering" (NeurIPS 2018).

    x_i  = [r_i ; box_i],  q = GRU(words)
    E_ij = MLP([x_i ; q]) . MLP([x_j ; q])          the question chooses the graph
    N(i) = the m largest of row i
    y    = GraphConv(x) over N, weighted by the softmax of E
    z    = GraphConv(y) over N
    j    = relu(q) * max_i z_i
"""

import dataclasses
import functools

import jax.numpy as jnp
from flax import nnx

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.graph import GraphConvolution, bearings, strongest
from universal_vqa.layers.mode import Mode, widen
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Model, Output, Recipe, Sizes


@dataclasses.dataclass(frozen=True)
class QcgSettings:
    word_width: int = 300
    width: int = 1024  # of the question and the second convolution; the first has twice this
    edge_width: int = 512
    kernels: int = 8
    neighbours: int = 16
    classifier_width: int = 0  # 0 is the number of answers
    dropout: float = 0.5


RECIPE = Recipe(
    published={
        "epochs": 40,
        "loss": "bce_mean",
        "optimizer.name": "adam",
        "optimizer.rate": 1e-4,
        "schedule.step_from": 31,
        "schedule.step_every": 30,
        "schedule.step_factor": 0.5,
    },
    narrow={
        "network.word_width": 32,
        "network.width": 64,
        "network.edge_width": 48,
        "network.kernels": 4,
        "network.dropout": 0.0,
    },
)


class Qcg(Model):
    Settings, recipe = QcgSettings, RECIPE

    def __init__(self, sizes: Sizes, settings: QcgSettings, *, rngs: nnx.Rngs):
        self.settings = settings
        node, width, edge = sizes.features + 4, settings.width, settings.edge_width
        hidden = settings.classifier_width or sizes.answers
        linear = functools.partial(WeightNormLinear, per_output=True, rngs=rngs)

        self.words = WordTable(sizes.words, settings.word_width, rngs=rngs)
        self.question = GRU(settings.word_width, width, rngs=rngs)
        self.fusion, self.embedding = linear([node, width], edge), linear(edge, edge)
        self.first = GraphConvolution(node, 2 * width, settings.kernels, rngs=rngs)
        self.second = GraphConvolution(2 * width, width, settings.kernels, rngs=rngs)
        self.hidden, self.classifier = linear(width, hidden), linear(hidden, sizes.answers)

    def __call__(self, batch: Batch, mode: Mode) -> Output:
        mask, where = batch.region_mask, bearings(widen(batch.boxes))
        drop = functools.partial(mode.dropout, rate=self.settings.dropout)
        q = self.question.read_words(self.words(mode), batch.tokens, batch.token_mask).summary
        x = drop(jnp.concatenate([batch.regions, batch.boxes.astype(mode.dtype)], -1))

        embedded = widen(nnx.relu(self.embedding(nnx.relu(self.fusion(x, q)))))
        affinity = embedded @ embedded.mT
        neighbours = strongest(affinity, self.settings.neighbours, mask)
        edges = masked_softmax(affinity, neighbours)

        y = drop(nnx.relu(self.first(x, edges, where)))
        z = nnx.relu(self.second(y, neighbours, where))
        joint = nnx.relu(q) * jnp.where(mask[..., None], z, 0).max(1)

        logits = self.classifier(drop(nnx.relu(self.hidden(joint))))
        return Output(logits, {"question": q, "edges": edges * mask[..., None]})
