"""Which T5 checkpoints rewrite questions, and the flags that say so. It imports no JAX."""

import argparse
import dataclasses

from universal_vqa.errors import UserError
from universal_vqa.text.t5_prompts import LANGUAGES, PARAPHRASE, REPEAT, language_name


@dataclasses.dataclass(frozen=True)
class Rewriting:
    """A checkpoint is a name on Hugging Face, a folder, or a run of configs/rewriter.py."""

    paraphraser: str = ""  # empty is off
    translator: str = ""
    outbound: str = ""  # translates out of English, if `translator` is only for the way back
    languages: tuple[str, ...] = LANGUAGES  # each question goes through one of them
    share: float = 1.0  # of the template questions
    prompt: str = PARAPHRASE  # what the paraphraser reads before a question

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise UserError(f"--rewrite_share must be above 0 and at most 1, not {self.share}.")
        if self.outbound and not self.translator:
            raise UserError("--outbound_translator needs a --translator for the way back.")
        if not self.languages:
            raise UserError(f"--languages needs at least one, such as {','.join(LANGUAGES)}.")

    def __bool__(self) -> bool:
        return bool(self.paraphraser or self.translator)


# The first T5s translate well, but only out of English and not into Spanish. flan-T5 also does the
# rest, poorly.
STOCK = Rewriting(
    paraphraser="google/flan-t5-small",
    translator="google/flan-t5-base",
    outbound="google-t5/t5-small",
    languages=("French", "German"),
    prompt=REPEAT,
)


def add_rewriting_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "rewriting by T5 (off by default)", "T5 is a name on Hugging Face, a folder or a run."
    ).add_argument
    add("--rewrite", action="store_true", help="use stock checkpoints where none is given")
    add("--paraphraser", default="", metavar="T5", help="add paraphrases")
    add("--translator", default="", metavar="T5", help="add back-translations")
    add("--outbound_translator", default="", metavar="T5", help="another for leaving English")
    add("--languages", help=f"default: {','.join(LANGUAGES)}; with --rewrite alone, the first two")
    add("--rewrite_share", type=float, default=1.0, help="of the template questions (default: 1)")
    add("--paraphrase_prompt", help=f"default for a --paraphraser: {PARAPHRASE!r}")


def rewriting_from(arguments: argparse.Namespace) -> Rewriting:
    default = STOCK if arguments.rewrite else Rewriting()
    route = Rewriting() if arguments.translator else default
    languages = route.languages
    if arguments.languages is not None:
        languages = tuple(map(_language, arguments.languages.replace(",", " ").split()))
    outbound = route.outbound if set(languages) <= set(route.languages) else ""
    prompt = PARAPHRASE if arguments.paraphraser else default.prompt
    return Rewriting(
        arguments.paraphraser or default.paraphraser,
        arguments.translator or default.translator,
        arguments.outbound_translator or outbound,
        languages,
        arguments.rewrite_share,
        prompt if arguments.paraphrase_prompt is None else arguments.paraphrase_prompt,
    )


def _language(given: str) -> str:
    if (name := language_name(given)) in (None, "English"):
        raise UserError(f"--languages cannot take {given!r}. Give some of {', '.join(LANGUAGES)}.")
    return str(name)
