import functools
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from universal_vqa.data.question import Question
from universal_vqa.data.table import tabulate
from universal_vqa.data.vocabulary import RESERVED_WORDS, Vocabulary
from universal_vqa.errors import UserError
from universal_vqa.text.tokenizer import WORDS, split_words, tokenizer_for
from universal_vqa.text.word_vectors import find_word_vectors, load_word_vectors


def test_the_published_rule():
    expected = ["it", "'s", "a", "cube;", "what", "is", "its", "size"]
    assert split_words("It's a cube;  what, is\tits size?") == expected
    assert split_words("It\N{RIGHT SINGLE QUOTATION MARK}s a cube; what is its size ?") == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.text("ab ?'s"), min_size=1, max_size=5), st.integers(1, 6))
def test_any_text_becomes_rows_that_spell_its_first_words(texts, max_tokens):
    vocabulary = Vocabulary([*RESERVED_WORDS, "a", "b", "'s"], ["yes"], max_tokens)
    rows = vocabulary.encode(tabulate([Question("", "", text) for text in texts], WORDS))
    for text, tokens, length in zip(texts, rows.tokens, rows.lengths, strict=True):
        expected = [vocabulary.word_ids.get(word, 1) for word in split_words(text)][:max_tokens]
        assert tokens.tolist() == expected + [0] * (max_tokens - len(expected))
        assert length == max(len(expected), 1)


def test_answers_outside_the_vocabulary_score_nothing():
    question = Question("", "", "a", targets={"maybe": 1.0, "no": 0.3})
    rows = Vocabulary(RESERVED_WORDS, ["yes", "no"], 2).encode(tabulate([question], WORDS), 3)
    assert np.bincount(rows.answers[0], rows.scores[0]) == pytest.approx([0, 0.3])


def test_word_vectors(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_bytes("\ufeffcube 1 2\r\nred hot 9 9\r\n\r\nred 3 4\r\nother 5 6".encode())
    table = load_word_vectors(path, ["red", "unseen", "cube"], 2)
    assert table.tolist() == [[3, 4], [0, 0], [1, 2]]
    with pytest.raises(UserError, match="line 1: expected a word and 300 numbers"):
        load_word_vectors(path, ["red"], 300)


def test_word_vectors_from_the_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.12d.txt", "red" + " 9" * 12)
        archive.writestr("glove.6B.2d.txt", "red 3 4")
    assert load_word_vectors(find_word_vectors(str(tmp_path)), ["red"], 2).tolist() == [[3, 4]]
    with pytest.raises(UserError, match="no vectors of width 7"):
        load_word_vectors(find_word_vectors(str(tmp_path)), ["red"], 7)

    published = {("stanfordnlp/glove", "glove.6B.zip"): tmp_path / "glove.6B.zip"}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: published.pop(name))
    assert find_word_vectors("stanfordnlp/glove") == tmp_path / "glove.6B.zip"
    with pytest.raises(UserError, match="word_vectors=none"):  # now that the hub lacks it
        find_word_vectors("stanfordnlp/glove")

    (tmp_path / "cut.zip").write_bytes((tmp_path / "glove.6B.zip").read_bytes()[:50])
    with pytest.raises(UserError, match="is damaged"):
        load_word_vectors(tmp_path / "cut.zip", ["red"], 2)


def test_real_glove(reference):
    (path,) = (reference / "data/glove").glob("*300d*")
    word, *numbers = path.read_text().splitlines()[7].split(" ")
    np.testing.assert_array_equal(load_word_vectors(path, [word], 300)[0], np.float32(numbers))


def test_word_pieces_are_uncased_whatever_the_librarys_default(monkeypatch):
    import transformers

    cased = functools.partial(transformers.BertTokenizer, do_lower_case=False)  # as in 5.0 to 5.2
    monkeypatch.setattr(transformers, "BertTokenizer", cased)
    tokenizer = tokenizer_for(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "how", "many"])
    assert tokenizer.split("How many") == ["how", "many"]
    assert not tokenizer.name.startswith("pieces-")  # under which cased tables were cached
