import jax
import numpy as np
import pytest

from tests import goldens
from tests.models import layouts
from universal_vqa.models.ban import Ban
from universal_vqa.tasks import losses


@pytest.fixture
def golden(open_golden):
    return open_golden("ban")


def creator(golden):
    sizes, (words, word_width) = golden.meta["sizes"], golden["param/w_emb.emb.weight"].shape
    attention_width = golden["param/v_att.logits.h_mat_v"].shape[-1]
    settings = {
        "word_width": word_width,
        "width": sizes["hidden"],
        "attention_width": attention_width,
        "glimpses": sizes["glimpses"],
    }
    return lambda rngs: Ban(golden.sizes(words), **settings, rngs=rngs)


def translate(theirs):
    maps = theirs["v_att.logits.h_mat_v"][0, :, 0]
    layers = {
        "attention.key": "v_att.logits.v_net.main.1",
        "attention.query": "v_att.logits.q_net.main.1",
        "hidden": "classifier.main.0",
        "classifier": "classifier.main.3",
    }
    for g in range(len(maps)):
        layers |= {
            f"glimpses.{g}.regions": f"b_net.{g}.v_net.main.1",
            f"glimpses.{g}.words": f"b_net.{g}.q_net.main.1",
            f"glimpses.{g}.joint": f"q_prj.{g}.main.1",
            f"glimpses.{g}.count": f"c_prj.{g}.main.0",
        }
    return {
        "question.words.vectors": theirs["w_emb.emb.weight"],
        "attention.maps": maps.T,
        "attention.gain": theirs["v_att.logits.h_mat_g"],
        "attention.bias": theirs["v_att.logits.h_bias"].ravel(),
        **goldens.gru("question.rnn", theirs, "q_emb.rnn"),
        **layouts.weight_norms(theirs, layers),
        **layouts.counter(theirs, "counter."),
    }


def test_golden_logits_gradients_attention_and_counts(golden):
    _, internals = goldens.check_parity(golden, creator(golden), translate, losses.bce)
    attention = jax.nn.softmax(golden["mid/attention_logits"], (2, 3))
    np.testing.assert_allclose(internals["pair_attention"], attention, **goldens.EXACT)
    for g, count in enumerate(internals["counts"].swapaxes(0, 1)):
        np.testing.assert_allclose(count, golden[f"mid/glimpse{g}_count"], **goldens.EXACT)


def test_golden_masked_regions(golden):
    batch = golden.batch()._replace(region_mask=golden["masked/region_mask"])
    output = goldens.evaluate(*goldens.load(golden, creator(golden), translate), batch)
    np.testing.assert_allclose(output.logits, golden["masked/logits_eval"], **goldens.EXACT)
