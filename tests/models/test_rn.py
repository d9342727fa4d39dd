import jax
import numpy as np

from tests import goldens
from universal_vqa.layers.state import ModelDef
from universal_vqa.models.interface import Batch, Sizes
from universal_vqa.models.rn import Rn
from universal_vqa.tasks import losses

LAYERS = {
    "relation.0": "interaction_layers.2",
    "relation.1": "interaction_layers.4",
    "relation.2": "interaction_layers.6",
    "head.0": "aggregation_layers.0",
    "head.1": "aggregation_layers.2",
    "classifier": "classifier",
}


def translate(theirs):
    a = {name.removeprefix("relation_module."): array for name, array in theirs.items()}
    first, question = a["interaction_layers.0.weight"], a["q_emb.rnn.weight_hh_l0"].shape[1]
    parts = [first.shape[1] // 2 - question, question] * 2
    ours = {
        "question.words.vectors": a["w_emb.emb.weight"],
        **goldens.gru("question.rnn", a, "q_emb.rnn"),
        **goldens.linear("pairing", first, a["interaction_layers.0.bias"], parts),
        **goldens.batch_norm("norm", a, "sum_bnorm"),
    }
    for name, layer in LAYERS.items():
        ours |= goldens.linear(name, a[f"{layer}.weight"], a[f"{layer}.bias"])
    return ours


def test_golden_logits_gradients_and_statistics(open_golden):
    golden = open_golden("rn")
    sizes, (words, word_width) = golden.meta["sizes"], golden["param/w_emb.emb.weight"].shape
    settings = {"word_width": word_width, "question_width": sizes["question"]}
    settings |= {"pair_widths": sizes["pair_layers"], "head_widths": sizes["head_layers"]}
    output = goldens.check_parity(
        golden, lambda rngs: Rn(golden.sizes(words), **settings, rngs=rngs), translate, losses.bce
    )
    strength = output.internals["edges"].sum((1, 2))
    np.testing.assert_allclose(strength, golden["mid/pair_sum"].mean(1), **goldens.EXACT)


def test_the_input_of_the_pairs_is_never_built():
    regions, features = 36, 2048
    model_def = ModelDef(lambda rngs: Rn(Sizes(9, features, 9), rngs=rngs))
    batch = Batch(
        np.ones((1, 3), np.int32),
        np.array([3]),
        np.ones((1, regions, features), np.float32),
        np.ones((1, regions, 4), np.float32),
        np.ones((1, regions), bool),
    )

    def objective(params, stats):
        return model_def.build(params | stats, np.zeros(1, np.uint32))(batch).logits.sum()

    program = jax.make_jaxpr(jax.grad(objective))(model_def.params, model_def.stats)
    shapes = [variable.aval.shape for step in program.eqns for variable in step.outvars]
    of_pairs = [s for s in shapes if s[1:3] == (regions, regions) or regions**2 in s]
    assert max(np.prod(shape) for shape in of_pairs) == regions**2 * 512
