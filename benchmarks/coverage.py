"""How often the 95% intervals hold the truth, on simulated marks whose true score is known.

python benchmarks/coverage.py
"""

import argparse
from typing import NamedTuple

import numpy as np

from universal_vqa.scoring.intervals import Marks, difference, estimate


class World(NamedTuple):
    """Two models answer questions about pictures, which have unequal numbers of them."""

    pictures: int = 200
    questions: float = 5  # about each, on average
    accuracy: float = 0.6  # of the first model; over types, of the first type
    correlation: float = 0.3  # between the marks of one picture's questions
    types: tuple[float, ...] = (1.0,)  # each one's share; the score is the mean over types
    votes: bool = False  # whether a right answer may earn only part of the mark, as in VQA
    disagreement: float = 0.4  # the share of questions that the second model answers by itself
    handicap: float = 0.9  # its accuracy on those, as a share of the first's

    @property
    def accuracies(self) -> np.ndarray:
        return self.accuracy * np.linspace(1, 0.5, len(self.types))

    @property
    def truths(self) -> tuple[float, float]:
        """The first model's score, and its lead."""
        score = 100 * self.accuracies.mean() * (0.7 if self.votes else 1)
        return score, score * self.disagreement * (1 - self.handicap)

    def draw(self, rng: np.random.Generator) -> tuple[Marks, Marks]:
        pictures = np.arange(self.pictures).repeat(rng.geometric(1 / self.questions, self.pictures))
        count = len(pictures)
        types = rng.choice(len(self.types), count, p=self.types)
        types[: len(self.types)] = range(len(self.types))  # a split has every type

        def luck() -> np.ndarray:
            shared = rng.random(count) < self.correlation**0.5
            return np.where(shared, rng.random(self.pictures)[pictures], rng.random(count))

        first = luck() < self.accuracies[types]
        own = luck() < self.handicap * self.accuracies[types]
        second = np.where(luck() < self.disagreement, own, first)
        worth = rng.choice([0.3, 0.6, 0.9, 1.0], count) if self.votes else np.ones(count)
        return Marks(first * worth, pictures, types), Marks(second * worth, pictures, types)


WORLDS = {
    "200 pictures": World(),
    "one question each": World(questions=1),
    "marks unrelated": World(correlation=0),
    "marks closely related": World(correlation=0.9),
    "partial marks": World(votes=True),
    "mean over 4 types": World(types=(0.7, 0.2, 0.08, 0.02)),
    "mean over types, 30 pictures": World(30, types=(0.7, 0.2, 0.08, 0.02)),
    "equal models": World(handicap=1),
    "30 pictures": World(30),
    "10 pictures": World(10),
    "3 pictures": World(3),
    "score 98": World(accuracy=0.98),
    "score 98, 30 pictures": World(30, accuracy=0.98),
    "score 2, 30 pictures": World(30, accuracy=0.02),
    "score 90, 10 pictures, closely related": World(10, accuracy=0.9, correlation=0.9),
}


def coverage(world: World, trials: int, seed: int = 0) -> tuple[float, float]:
    """In percent of the trials: for the score, and for the difference."""
    rng, held = np.random.default_rng(seed), np.zeros(2)
    for _ in range(trials):
        first, second = world.draw(rng)
        found = estimate(first).interval, difference(first, second).interval
        held += [low <= x <= high for (low, high), x in zip(found, world.truths, strict=True)]
    return 100 * held[0] / trials, 100 * held[1] / trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| | Score | Difference |\n|---|---:|---:|")
    for name, world in WORLDS.items():
        print("| {} | {:.1f} | {:.1f} |".format(name, *coverage(world, trials)))
