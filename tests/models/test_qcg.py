import numpy as np
import pytest
from flax import nnx

from tests import goldens
from tests.models import layouts
from universal_vqa.errors import UserError
from universal_vqa.models.interface import Sizes
from universal_vqa.models.qcg import Qcg
from universal_vqa.tasks import losses

KERNELS = {
    "radius_mean": "mean_rho",
    "angle_mean": "mean_theta",
    "radius_std": "precision_rho",
    "angle_std": "precision_theta",
}


@pytest.fixture
def golden(open_golden):
    return open_golden("qcg")


def creator(golden):
    sizes, (words, word_width) = golden.meta["sizes"], golden["param/wembed.weight"].shape
    settings = {"word_width": word_width, "width": sizes["hidden"], "edge_width": sizes["edge"]}
    settings |= {key: sizes[key] for key in ("kernels", "neighbours")}
    return lambda rngs: Qcg(golden.sizes(words), **settings, rngs=rngs)


def convolution(ours, arrays, theirs):
    kernels = {f"{ours}.{new}": arrays[f"{theirs}.{old}"][:, 0] for new, old in KERNELS.items()}
    count = len(arrays[f"{theirs}.mean_rho"])
    blocks = [arrays[f"{theirs}.conv_weights.{k}.weight"] for k in range(count)]
    return kernels | {f"{ours}.filters": np.concatenate(blocks).T}


def translate(theirs):
    node = theirs["graph_convolution_1.conv_weights.0.weight"].shape[1]
    question = theirs["q_lstm.weight_hh_l0"].shape[1]
    layers = {"embedding": "adjacency_1.edge_layer_2", "hidden": "out_1", "classifier": "out_2"}
    return {
        "question.words.vectors": theirs["wembed.weight"],
        **goldens.gru("question.rnn", theirs, "q_lstm"),
        **layouts.weight_norm("fusion", theirs, "adjacency_1.edge_layer_1", [node, question]),
        **layouts.weight_norms(theirs, layers),
        **convolution("first", theirs, "graph_convolution_1"),
        **convolution("second", theirs, "graph_convolution_2"),
    }


def test_golden_logits_gradients_and_graph(golden):
    output = goldens.check_parity(golden, creator(golden), translate, losses.bce_mean)
    affinity, neighbours = golden["mid/adjacency"], golden.meta["sizes"]["neighbours"]
    weights = np.exp(affinity) * (affinity >= np.sort(affinity)[..., -neighbours, None])
    expected = weights / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(output.internals["edges"], expected, **goldens.EXACT)


def test_golden_short_questions(golden):
    batch = golden.batch()._replace(lengths=golden["padded/lengths"])
    output = goldens.evaluate(*goldens.load(golden, creator(golden), translate), batch)
    np.testing.assert_allclose(output.logits, golden["padded/logits_eval"], **goldens.EXACT)


def test_kernels_must_divide_the_width():
    with pytest.raises(UserError, match="7 kernels"):
        nnx.eval_shape(lambda: Qcg(Sizes(5, 5, 5), kernels=7, rngs=nnx.Rngs(0)))
