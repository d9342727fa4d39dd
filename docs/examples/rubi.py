"""A loss in the style of RUBi (Cadene et al., NeurIPS 2019), for a model that also guesses from the
question alone, as film.py does. Where that guess is right already, the model learns less.

    uvqa train --config=configs/benchmark.py:model=film:Film,demo --config.loss=rubi:rubi_loss
"""

import jax

from universal_vqa import Output, Targets, softmax


def rubi_loss(output: Output, targets: Targets) -> jax.Array:
    guess = output.internals["question_logits"]
    masked = output.logits * jax.nn.sigmoid(guess)
    return softmax(Output(masked), targets) + softmax(Output(guess), targets)
