"""Argument precision and recall of the QA-SRL rules, as one JSON line for each set of gold roles.

python benchmarks/qasrl.py FOLDER     with gold/*.csv and sentences/*.csv, as in plroit/qasrl-gs

As in Roit et al.'s unlabelled argument detection, spans match one to one if they share half of
their joint tokens. Only the verbs that the gold file annotates count.
"""

import argparse
import collections
import csv
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from spacy.tokens import Doc

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from data_prep.captions.facts import Sentence
from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.qasrl import roles_of
from data_prep.captions.records import Caption
from data_prep.captions.roles import events_in
from data_prep.captions.words import words_of

Verb = tuple[str, int]  # a sentence's id, and the verb's place in it
ASKED = ("who", "what", "where", "when")


def rows(folder: Path) -> Iterator[dict[str, str]]:
    for path in sorted(folder.glob("*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)


def gold_spans(folder: Path, words: Sequence[str] = ()) -> dict[Verb, set[range]]:
    """Of the questions that begin with one of `words`, or of all."""
    spans: dict[Verb, set[range]] = collections.defaultdict(set)
    for row in rows(folder / "gold"):
        found = spans[row["qasrl_id"], int(row["verb_idx"])]
        if not words or row["wh"] in words:
            found |= {range(*map(int, s.split(":"))) for s in row["answer_range"].split("~!~")}
    return spans


def predicted_spans(folder: Path, pipeline: str = "") -> dict[Verb, set[range]]:
    nlp = load_pipeline(pipeline)
    tokens = {row["qasrl_id"]: row["tokens"].split() for row in rows(folder / "sentences")}
    docs = nlp.pipe(Doc(nlp.vocab, words) for words in tokens.values())
    spans = collections.defaultdict(set)
    for name, doc in zip(tokens, docs, strict=True):
        sentence = Sentence(Caption(name, doc.text), words_of(doc))
        for event in events_in(sentence.words):  # synthesis itself passes over long sentences
            roles = roles_of(sentence.words, event)
            spans[name, event.verb.index] = {range(role.start, role.end) for role in roles}
    return spans


def count_matches(predicted: set[range], gold: set[range]) -> int:
    """Greedily, the greatest overlap first."""
    overlaps = [
        (len({*a} & {*b}) / len({*a, *b}), (a.start, a.stop), (b.start, b.stop))
        for a in predicted
        for b in gold
    ]
    matches: dict[tuple[int, int], tuple[int, int]] = {}
    for overlap, ours, theirs in sorted(overlaps, reverse=True):
        if overlap >= 0.5 and ours not in matches and theirs not in matches.values():
            matches[ours] = theirs
    return len(matches)


def score(predicted: dict[Verb, set[range]], gold: dict[Verb, set[range]]) -> dict[str, float]:
    matched = sum(count_matches(predicted[verb], gold[verb]) for verb in gold)
    ours, theirs = (sum(len(spans[verb]) for verb in gold) for spans in (predicted, gold))
    shares = {"precision": round(matched / ours, 3), "recall": round(matched / theirs, 3)}
    return {"verbs": len(gold), "predicted": ours, "gold": theirs} | shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pipeline", default="")
    arguments = parser.parse_args()
    predicted = predicted_spans(arguments.folder, arguments.pipeline)
    for name, words in (("all", ()), ("/".join(ASKED), ASKED)):
        print(json.dumps({"roles": name} | score(predicted, gold_spans(arguments.folder, words))))


if __name__ == "__main__":
    main()
