"""QCG: Norcliffe-Brown, Vafeias and Parisot, "Learning Conditioned Graph Structures for
Interpretable Visual Question Answering" (NeurIPS 2018).

    x_i  = [r_i ; box_i],  q = GRU(words)
    E_ij = MLP([x_i ; q]) . MLP([x_j ; q])          the question chooses the graph
    N(i) = the m largest of row i
    y    = GraphConv(x) over N, weighted by the softmax of E
    z    = GraphConv(y) over N
    j    = relu(q) * max_i z_i
"""

import functools

import jax.numpy as jnp
from flax import nnx

from universal_vqa.layers.attention import masked_softmax
from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.graph import GraphConvolution, polar_coordinates, strongest
from universal_vqa.layers.precision import upcast
from universal_vqa.layers.recurrent import GRU
from universal_vqa.layers.weight_norm import WeightNormLinear
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch, Output, Sizes
from universal_vqa.models.question import QuestionEncoder


class Qcg(nnx.Module):
    """Question-conditioned graph. The defaults are those of its authors' code.

    `width` is that of the question and the second convolution, and the first has twice as much. A
    `classifier_width` of 0 is the number of answers.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        word_width: int = 300,
        width: int = 1024,
        edge_width: int = 512,
        kernels: int = 8,
        neighbours: int = 16,
        classifier_width: int = 0,
        dropout: float = 0.5,
        rngs: nnx.Rngs,
    ):
        self.neighbours, self.dropout = neighbours, Dropout(dropout, rngs=rngs)
        node, hidden = sizes.features + 4, classifier_width or sizes.answers
        linear = functools.partial(WeightNormLinear, per_output=True, rngs=rngs)
        reader = GRU(word_width, width, rngs=rngs)
        self.question = QuestionEncoder(WordTable(sizes.words, word_width, rngs=rngs), reader)
        self.fusion = linear([node, width], edge_width)
        self.embedding = linear(edge_width, edge_width)
        self.first = GraphConvolution(node, 2 * width, kernels, rngs=rngs)
        self.second = GraphConvolution(2 * width, width, kernels, rngs=rngs)
        self.hidden, self.classifier = linear(width, hidden), linear(hidden, sizes.answers)

    def __call__(self, batch: Batch) -> Output:
        mask, where = batch.region_mask, polar_coordinates(upcast(batch.boxes))
        q = self.question(batch).summary
        x = self.dropout(jnp.concatenate([batch.regions, batch.boxes.astype(q.dtype)], -1))

        embedded = upcast(nnx.relu(self.embedding(nnx.relu(self.fusion(x, q)))))
        affinity = embedded @ embedded.mT  # E, as [B, N, N]
        neighbours = strongest(affinity, self.neighbours, mask)
        edges = masked_softmax(affinity, neighbours)

        y = self.dropout(nnx.relu(self.first(x, edges, where)))
        z = nnx.relu(self.second(y, neighbours, where))
        j = nnx.relu(q) * jnp.where(mask[..., None], z, 0).max(1)

        logits = self.classifier(self.dropout(nnx.relu(self.hidden(j))))
        return Output(logits, {"question": q, "edges": edges * mask[..., None]})
