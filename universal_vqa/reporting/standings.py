"""Which of several scores on the same questions is the best, and which may trail it by chance."""

import statistics
from collections.abc import Sequence

from universal_vqa.errors import UserError
from universal_vqa.evaluation.answers import Answered, read_answers
from universal_vqa.evaluation.comparison import match, paired
from universal_vqa.reporting.runs import Entry, Run

Seeds = Sequence[tuple[Run, Entry]]

BEST, CLOSE, UNTESTED = "best", "within chance", "not compared"


def standings(rivals: Sequence[Seeds]) -> list[str]:
    """For each. One that is absent, or was trained on these questions, does not compete."""
    scores = {
        place: statistics.fmean(entry.score for _, entry in seeds)
        for place, seeds in enumerate(rivals)
        if seeds and not any(entry.trained_on_split for _, entry in seeds)
    }
    found = [""] * len(rivals)
    if len(scores) > 1:
        best = max(scores, key=scores.__getitem__)
        theirs = _mean_marks(rivals[best])
        for place, score in scores.items():
            found[place] = BEST if score == scores[best] else _against(theirs, rivals[place])
    return found


def _against(best: Sequence[Answered], seeds: Seeds) -> str:
    if not (pairs := match(best, _mean_marks(seeds))):
        return UNTESTED
    return CLOSE if paired(pairs, seeds[0][1].metric).could_be_chance else ""


def _mean_marks(seeds: Seeds) -> list[Answered]:
    """What each question earned over the seeds. Nothing, if one has no table of its answers."""
    try:
        rows, *others = (read_answers(run.folder, entry) for run, entry in seeds)
    except UserError:
        return []
    for count, more in enumerate(others, 2):
        rows = [a._replace(mark=a.mark + (b.mark - a.mark) / count) for a, b in match(rows, more)]
    return rows
