import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from tokenizers import Tokenizer, models

from universal_vqa.errors import UserError
from universal_vqa.inference.generator import open_model
from universal_vqa.text.t5 import END, PADDING, distance_bucket
from universal_vqa.text.t5_checkpoint import read_t5
from universal_vqa.text.t5_decoding import generate, padded

PIECES = ["<pad>", "</s>", "<unk>", "?", "▁is", "▁the", "▁cat", "▁dog", "▁red", "▁on", "▁bed", "▁"]
CONFIG = {
    "model_type": "t5",
    "vocab_size": len(PIECES),
    "d_model": 8,
    "num_heads": 2,
    "d_kv": 3,
    "d_ff": 10,
    "num_layers": 1,
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
}


def published_arrays():
    shapes = {"shared": (len(PIECES), 8), "lm_head": (len(PIECES), 8)}
    for stack, attentions in {"encoder": ["Self"], "decoder": ["Self", "EncDec"]}.items():
        parts = [{f"{a}Attention.{n}": (6, 8) for n in "qkv"} for a in attentions]
        for part, kind in zip(parts, attentions, strict=True):
            part[f"{kind}Attention.o"] = (8, 6)
        parts[0]["SelfAttention.relative_attention_bias"] = (32, 2)
        sizes = {"wi_0": (10, 8), "wi_1": (10, 8), "wo": (8, 10)}
        parts.append({f"DenseReluDense.{name}": shape for name, shape in sizes.items()})
        shapes[f"{stack}.final_layer_norm"] = (8,)
        for place, part in enumerate(parts):
            for name, shape in (part | {"layer_norm": (8,)}).items():
                shapes[f"{stack}.block.0.layer.{place}.{name}"] = shape
    rng = np.random.default_rng(0)
    return {f"{name}.weight": rng.normal(0, 0.6, s).astype("f4") for name, s in shapes.items()}


def save(folder, arrays, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return open_model(save(tmp_path_factory.mktemp("t5"), published_arrays()))


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_t5_matches_its_golden(name, reference):
    golden = np.load(reference / "goldens" / f"{name.split('/')[1].replace('-', '_')}.npz")
    model, tokenizer = open_model(name)
    ids = [encoding.ids for encoding in tokenizer.encode_batch(golden["prompts"].tolist())]
    source = padded(ids, *golden["input_ids"].shape)
    np.testing.assert_array_equal(source, golden["input_ids"])

    @nnx.jit
    def first_step(model):
        return model.encode(source)[:, 0], model(source, source[:, :1])[:, 0]

    wanted = golden["greedy_ids"][:, 1:]
    limits, free = np.full(len(ids), wanted.shape[1]), np.zeros(wanted.shape, np.int32)
    with jax.default_matmul_precision("highest"):
        encoded, logits = first_step(model)
        written = generate(*nnx.split(model), source, limits, free, free, 0.0)
    np.testing.assert_allclose(encoded, golden["mid/encoder_first_token"], atol=1e-4)
    top = np.take_along_axis(np.asarray(logits), golden["top_ids"], 1)
    np.testing.assert_allclose(top, golden["top_logits"], atol=1e-3)
    np.testing.assert_allclose(jax.nn.logsumexp(logits, 1), golden["logsumexp"], atol=1e-3)
    np.testing.assert_array_equal(written, wanted)
    texts = [text.strip() for text in tokenizer.decode_batch(written.tolist())]
    assert texts == [text.strip() for text in golden["greedy_text"]]


def test_distances_fall_into_the_published_buckets():
    distances = np.array([0, 7, 8, 11, 12, 15, 16, 31, 32, 63, 64, 90, 91, 500])
    assert distance_bucket(distances, 16, 128).tolist() == [
        *(0, 7, 8, 8, 9, 9, 10, 11, 12, 13, 14, 14, 15, 15)
    ]


def test_cached_decoding_agrees_with_a_whole_pass_whatever_the_padding(tiny):
    model, rng = tiny[0], np.random.default_rng(1)
    sentences = [[*rng.integers(3, len(PIECES), size), END] for size in rng.integers(1, 6, 16)]
    forced = np.zeros((16, 7), np.int32)
    forced[2:9, :2], forced[9, :2], forced[10] = rng.integers(3, 9, (7, 2)), [4, END], 5
    limits, source = np.array([0, 2, *[7] * 14]), padded(sentences, 16, 11)
    written = np.asarray(generate(*nnx.split(model), source, limits, forced, forced, 0.0))

    logits = nnx.jit(lambda model: model(padded(sentences, 16, 6), written))(model)
    chosen = np.where(forced == PADDING, np.argmax(logits, 2), forced)
    has_ended = np.cumsum(chosen == END, 1) - (chosen == END) > 0
    is_open = ~has_ended & (np.arange(7) < limits[:, None])
    assert has_ended[2:].any() and is_open[:, -1].any()
    np.testing.assert_array_equal(written, np.where(is_open, chosen, PADDING))


def test_a_hinted_token_is_favoured_until_it_has_been_written(tiny):
    source, free = padded([[5, 6, END]], 1, 4), np.zeros((1, 3), np.int32)
    arguments = *nnx.split(tiny[0]), source, np.array([3]), free
    first = int(generate(*arguments, free, 0.0)[0, 0])
    hints = [token for token in (7, 8, 9) if token != first][:2]
    written = generate(*arguments, np.array([[*hints, PADDING]]), 1e3)
    assert sorted(written[0, :2].tolist()) == hints


def test_a_checkpoint_as_newer_libraries_save_it(tmp_path):
    """In shards of bfloat16, with a config that calls the table tied although it is not."""
    arrays = {name: array.astype(jnp.bfloat16) for name, array in published_arrays().items()}
    save(tmp_path, {}, tie_word_embeddings=True, scale_decoder_outputs=False)
    (tmp_path / "model.safetensors").unlink()
    shards = {name: f"{place % 2}.safetensors" for place, name in enumerate(arrays)}
    for shard in set(shards.values()):
        own = {name: array for name, array in arrays.items() if shards[name] == shard}
        safetensors.numpy.save_file(own, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    settings, read, _ = read_t5(str(tmp_path))
    assert not settings.tied and not settings.scaled
    np.testing.assert_array_equal(read["output.kernel"], arrays["lm_head.weight"].T.astype("f4"))


@pytest.mark.parametrize(
    ("changes", "removed", "cause"),
    [
        ({"model_type": "bert"}, "", "does not describe a T5"),
        ({"num_layers": 2}, "", "does not hold the layers"),
        ({"feed_forward_proj": "gated-tanh"}, "", "unknown activation"),
        ({}, "model.safetensors", "model.safetensors does not exist"),
        ({}, "tokenizer.json", "no usable tokenizer"),
    ],
)
def test_a_wrong_checkpoint_is_refused_with_its_cause(changes, removed, cause, tmp_path):
    save(tmp_path, published_arrays(), **changes)
    if removed:
        (tmp_path / removed).unlink()
    with pytest.raises(UserError, match=cause):
        read_t5(str(tmp_path))
