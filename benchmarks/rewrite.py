"""How fast T5 rewrites template questions, and how many rewrites are kept, as one JSON line.

    python benchmarks/rewrite.py PAIRS.jsonl --rewrite [--questions 300] [--out KEPT.jsonl]

PAIRS.jsonl comes from `uvqa synthesize`, whose flags for rewriting this takes. The questions are a
random sample of its different ones, so none comes from the cache. The time includes loading and
compiling, and the reasons for dropping rewrites go to stderr.
"""

import argparse
import collections
import json
import random
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))  # also run as a script
from data_prep.captions.pipeline import load_pipeline
from data_prep.captions.reading import read_pairs
from data_prep.captions.rewriting.options import add_rewriting_flags, rewriting_from
from data_prep.captions.rewriting.stream import rewritten


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="each kept rewrite beside its question, to read")
    add_rewriting_flags(parser)
    arguments = parser.parse_args()
    different = {p.question: p for p in read_pairs(arguments.pairs) if p.method == "template"}
    drawn = random.Random(arguments.seed).sample(list(different.values()), arguments.questions)
    sample = [pair._replace(image=str(place)) for place, pair in enumerate(drawn)]

    nlp, start = load_pipeline(), time.perf_counter()
    pairs = rewritten(sample, rewriting_from(arguments), nlp, arguments.seed)
    kept = [pair for pair in pairs if pair.method != "template"]
    seconds = time.perf_counter() - start
    counts = collections.Counter(pair.method for pair in kept)
    print(json.dumps({"questions": len(sample), "seconds": round(seconds, 1), "kept": counts}))
    if arguments.out:
        rows = ([p.method, sample[int(p.image)].question, p.question, p.answer] for p in kept)
        arguments.out.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    main()
