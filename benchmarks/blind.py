"""How well the answers to synthetic yes/no questions can be guessed from their words alone.

python benchmarks/blind.py PAIRS.jsonl

A logistic regression on word 1- to 3-grams learns from the first half of the file and is scored on
the second. A random split would part twin questions, and come out below chance.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from data_prep.captions.reading import read_pairs
from data_prep.captions.records import Pair


def guess_blindly(pairs: Iterable[Pair]) -> dict[str, float]:
    asked = [(pair.question, pair.answer == "yes") for pair in pairs if pair.type == "yes/no"]
    questions, answers = zip(*asked, strict=True)
    half = len(asked) // 2
    words = CountVectorizer(ngram_range=(1, 3), token_pattern=r"\w+")
    model = make_pipeline(words, LogisticRegression(max_iter=1000))
    model.fit(questions[:half], answers[:half])
    return {
        "questions": len(asked),
        "yes": round(sum(answers) / len(asked), 3),
        "negated": sum(" not " in question for question in questions),
        "accuracy": round(model.score(questions[half:], answers[half:]), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    print(json.dumps(guess_blindly(read_pairs(parser.parse_args().pairs))))


if __name__ == "__main__":
    main()
