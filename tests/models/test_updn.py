import numpy as np

from tests import goldens
from tests.models import layouts
from universal_vqa.models.updn import UpDn
from universal_vqa.tasks import losses

LAYERS = {
    "key": "v_att.v_proj.main.0",
    "query": "v_att.q_proj.main.0",
    "score": "v_att.linear",
    "value": "v_net.main.0",
    "gate": "q_net.main.0",
    "hidden": "classifier.main.0",
    "classifier": "classifier.main.3",
}


def translate(theirs):
    return {
        "question.words.vectors": theirs["w_emb.emb.weight"],
        **goldens.gru("question.rnn", theirs, "q_emb.rnn"),
        **layouts.weight_norms(theirs, LAYERS),
    }


def test_golden_logits_gradients_and_attention(open_golden):
    golden = open_golden("updn")
    sizes, (words, word_width) = golden.meta["sizes"], golden["param/w_emb.emb.weight"].shape
    settings = {
        "word_width": word_width,
        "question_width": sizes["question"],
        "width": sizes["hidden"],
    }
    output = goldens.check_parity(
        golden, lambda rngs: UpDn(golden.sizes(words), **settings, rngs=rngs), translate, losses.bce
    )
    attention = output.internals["region_attention"][:, 0]
    np.testing.assert_allclose(attention, golden["mid/attention"], **goldens.EXACT)
