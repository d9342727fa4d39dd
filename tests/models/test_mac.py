import jax
import numpy as np
import pytest

from tests import goldens
from universal_vqa.models.mac import Mac
from universal_vqa.tasks import losses

CELL = "MACnetwork.MACCell"
LAYERS = {
    "stem": "stem.linearLayer",
    "control.question": f"{CELL}.linearLayerqInput",
    "control.score": f"{CELL}.control.inter2logits.linearLayerlogits",
    "read.knowledge": f"{CELL}.read.mulmemInter.linearLayerprojX",
    "read.memory": f"{CELL}.read.mulmemInter.linearLayerprojY",
    "read.join": f"{CELL}.read.linearLayermemKbProj",
    "read.relate": f"{CELL}.read.linearLayermemKbProj.linearLayermemKbProj_2",
    "read.score": f"{CELL}.read.inter2att.inter2logits.linearLayerlogits",
    "write.join": f"{CELL}.write.linearLayernewMemory",
    "recall": "outputUnit.linearLayeroutQuestion",
    "hidden": "classifier.linearLayerfc_0",
    "classifier": "classifier.linearLayerfc_1",
}
TWO_INPUTS = ("read.join", "write.join", "hidden")


@pytest.fixture
def golden(open_golden):
    return open_golden("mac")


def creator(golden, **changes):
    sizes, (words, word_width) = golden.meta["sizes"], golden["param/qEmbeddings.emb"].shape
    settings = {
        "word_width": word_width,
        "question_width": sizes["hidden"] // 2,
        "steps": sizes["steps"],
    } | changes
    return lambda rngs: Mac(golden.sizes(words + 1), **settings, rngs=rngs)


def translate(theirs):
    table, width = theirs["qEmbeddings.emb"], len(theirs["MACnetwork.initMem"])
    ours = {
        "question.words.vectors": np.pad(table, [(1, 0), (0, 0)]),  # their padding has no row
        "first_memory": theirs["MACnetwork.initMem"],
    }
    for i, direction in enumerate(["fw", "bw"]):
        cell = f"encoder.birnnLayer.bidirectional_rnn.{direction}.basic_lstm_cell"
        from_input, from_state = np.split(theirs[f"{cell}.kernel"], [table.shape[1]])
        ours |= goldens.linear(f"question.rnn.from_input.{i}", from_input.T, theirs[f"{cell}.bias"])
        ours[f"question.rnn.from_state.{i}"] = from_state

    steps = sum("qInput" in name and name.endswith("bias") for name in theirs) - 1
    per_step = {f"control.steps.{i}": f"{CELL}.linearLayerqInput{i}" for i in range(steps)}
    for name, layer in (LAYERS | per_step).items():
        weight, bias = theirs[f"{layer}.weights.weight"], theirs[f"{layer}.biases.bias"]
        widths = [width, width] if name in TWO_INPUTS else None
        ours |= goldens.linear(name, np.atleast_2d(weight.T), np.atleast_1d(bias), widths)
    return ours


def test_golden_logits_gradients_and_steps(golden):
    output = goldens.check_parity(golden, creator(golden), translate, losses.softmax)
    for name, array in output.internals.items():
        np.testing.assert_allclose(array, golden[f"mid/{name}"], **goldens.EXACT, err_msg=name)


def test_golden_short_questions(golden):
    batch = golden.batch()._replace(lengths=golden["padded/lengths"])
    output = goldens.evaluate(*goldens.load(golden, creator(golden), translate), batch)
    np.testing.assert_allclose(output.logits, golden["padded/logits_eval"], **goldens.EXACT)


def test_golden_logits_of_the_form_that_dropout_takes(golden):
    create = creator(golden, dropout=1e-12, question_dropout=0.0)  # which drops nothing
    model_def, params, stats = goldens.load(golden, create, translate)
    seeds = np.zeros(len(golden["input/tokens"]), np.uint32)
    run = jax.jit(lambda params: model_def.build(params | stats, seeds)(golden.batch()).logits)
    np.testing.assert_allclose(run(params), golden["out/logits_train"], **goldens.EXACT)
