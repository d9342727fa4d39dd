"""The question encoder of the six models: RNN(embed(tokens))."""

from flax import nnx

from universal_vqa.layers.dropout import Dropout
from universal_vqa.layers.recurrent import Encoding, Recurrent
from universal_vqa.layers.words import WordTable
from universal_vqa.models.interface import Batch


class QuestionEncoder(nnx.Module):
    def __init__(self, words: WordTable, rnn: Recurrent, word_dropout: Dropout | None = None):
        self.words, self.rnn, self.word_dropout = words, rnn, word_dropout

    def __call__(self, batch: Batch) -> Encoding:
        """A state for each word, and their summary, in the type of the batch's regions."""
        table, dtype = self.words.vectors[...], batch.regions.dtype
        if self.word_dropout and self.word_dropout.active:
            words = self.word_dropout(table[batch.tokens].astype(dtype))
            return self.rnn(words, mask=batch.token_mask)
        return self.rnn.read_words(table, batch.tokens, batch.token_mask, dtype)
