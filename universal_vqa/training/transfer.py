"""Starting from another run's weights, with vocabularies that grow by token."""

import dataclasses

import numpy as np

from universal_vqa.errors import UserError
from universal_vqa.layers.paths import Arrays
from universal_vqa.training.answerer import Answerer
from universal_vqa.training.trained import Trained

WORD_TABLE = "words.vectors"
UNSEEN_ANSWER_BIAS = -8.0  # so that a new answer does not start out ahead of the learned ones
HEAD = "classifier."
ANSWER_BIAS, ANSWER_KERNELS = f"{HEAD}bias", f"{HEAD}kernels."
# Under weight normalisation, new columns of the usual size would shrink the learned ones.
UNSEEN_ANSWER_SCALE = 1e-3


def extend(parent: Trained, wanted: Answerer, new_head: bool) -> Answerer:
    """The parent's words and answers keep their rows, and the new ones follow."""
    old = Answerer.from_card(parent.card)
    if old.model != wanted.model:
        raise UserError(f"init_from holds a {old.model} model, and the config is {wanted.model}.")
    if old.extractor != wanted.extractor:
        raise UserError(
            f"init_from was trained on features made by {old.extractor}, and this data has those "
            f"of {wanted.extractor}. Extract the first kind."
        )
    old_answers = () if new_head else old.vocabulary.answers
    vocabulary = dataclasses.replace(
        old.vocabulary,
        words=list(dict.fromkeys([*old.vocabulary.words, *wanted.vocabulary.words])),
        answers=list(dict.fromkeys([*old_answers, *wanted.vocabulary.answers])),
        max_tokens=max(old.vocabulary.max_tokens, wanted.vocabulary.max_tokens),
    )
    # Sizes must be the parent's. Dropout is a matter of training, so it is the config's.
    dropouts = {key: value for key, value in wanted.settings.items() if "dropout" in key}
    settings, levels = old.settings | dropouts, wanted.levels or old.levels
    return dataclasses.replace(old, vocabulary=vocabulary, settings=settings, levels=levels)


def inherit(fresh: Arrays, parent: Trained, new_head: bool) -> dict[str, np.ndarray]:
    """Each of the parent's arrays, in the leading corner of the fresh one."""
    arrays = {}
    for name, old in parent.weights.evaluated.items():
        if new_head and name.startswith(HEAD):
            continue
        arrays[name] = np.array(fresh[name])
        if name == ANSWER_BIAS:
            arrays[name][:] = UNSEEN_ANSWER_BIAS
        if name.startswith(ANSWER_KERNELS):
            arrays[name] *= UNSEEN_ANSWER_SCALE
        arrays[name][tuple(map(slice, old.shape))] = old
    return arrays
