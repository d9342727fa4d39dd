"""QA-SRL questions: one for each role of a verb, with "someone" or "something" in the others."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.captions import lexicon
from data_prep.captions.inflection import lemmas, singular, verb_form, verb_lemma
from data_prep.captions.roles import INTENDING_VERBS, Event, clauses, core, is_person, phrase, span
from data_prep.captions.words import Word, text_of

PLURAL_AUXILIARIES = {"are": "is", "am": "is", "were": "was", "have": "has", "do": "does"}
COMPLETE_VERBS = lexicon.words(
    "sit stand walk smile pose fly park sleep graze run jump ski surf skateboard drive play eat "
    "wait rest float swim land stop travel work"
)
INCOMPLETE_VERBS = lexicon.words("get take make look put go use come hold wear carry")
STILL_VERBS = lexicon.words("sit rest hang have contain lean grow float hold fly")
CLAUSE_SLOTS = {"said": "something", "intended": "to do something"}
CONTRACTIONS = {"'s": "is", "'re": "is", "'m": "is", "'ve": "has", "'ll": "will", "'d": "would"}
CONTRACTIONS |= {"ca": "can", "wo": "will"}
MAX_ANSWER_WORDS = 6  # a longer phrase is cut before its first loose end, as people answer briefly
PRONOUNS = lexicon.words("something anything someone somebody nothing other one")  # tagged as nouns
RUN_ON_VERBS = lexicon.words(
    "playing sitting standing holding wearing looking laying eating watching"
)


class Role(NamedTuple):
    question: str
    start: int  # the answer's span
    end: int


def phrase_questions(words: Sequence[Word], event: Event) -> Iterator[tuple[str, str]]:
    """The questions and answers of those roles that tell of the picture."""
    if not _is_in_view(event):
        return
    for question, start, end in roles_of(words, event):
        if _names_something(answer := _shortened(words[start:end])):
            yield question, text_of(answer)


def _is_in_view(event: Event) -> bool:
    if not event.is_in_view or event.passive:
        return event.is_in_view
    if "to" in event.auxiliaries and verb_lemma(event.verb.head.lower) not in INTENDING_VERBS:
        return False  # a purpose: "stopping to take a break"
    if not event.subject:
        return False
    # Without knowing the subject there is no choosing between "someone" and "something".
    doer = core(event.subject).lower
    return is_person(event.subject) or singular(doer) in lexicon.NOUNS or event.lemma in STILL_VERBS


def _shortened(answer: Sequence[Word]) -> Sequence[Word]:
    ends = (
        place
        for place, (before, word) in enumerate(itertools.pairwise(answer), 1)
        if word.dep == "prep" and word.lower != "of" and before.tag.startswith("NN")
    )
    return answer[: next(ends, None)] if len(answer) > MAX_ANSWER_WORDS else answer


def _names_something(answer: Sequence[Word]) -> bool:
    """Not a pronoun, nor a phrase that breaks off or runs on into the next clause."""
    if not 0 < len(answer) <= MAX_ANSWER_WORDS:
        return False
    if any(word.tag in ("VBZ", "VBP") for word in answer) or answer[0].lower in ("while", "when"):
        return False
    last = answer[-1]
    is_noun = singular(last.lower) in lexicon.NOUNS or (
        last.tag.startswith("NN") and ("NOUN" in lemmas(last.lower) or not last.text.islower())
    )
    runs_on = any(
        word.tag == "VBG" and word.lower in RUN_ON_VERBS and before.tag != "DT"
        for before, word in itertools.pairwise(answer)
    )
    return is_noun and last.lower not in PRONOUNS and not runs_on


def roles_of(words: Sequence[Word], event: Event) -> Iterator[Role]:
    if event.subject and core(event.subject).lower in lexicon.PICTURES:  # "the picture shows"
        return
    auxiliary, verb, plain = _verb_slots(event)
    direct = _placeholder(event.object) if event.object else ""
    subject = _placeholder(event.subject) if event.subject else "something"

    def ask(noun: Word, *slots: str, start: int | None = None) -> Role:
        first, end = phrase(words, noun, event.verb)
        question = " ".join(filter(None, slots)).capitalize()
        return Role(f"{question}?", first if start is None else start, end)

    def tail(asked: Word | None) -> str:
        """What the verb is incomplete without: "covered with something"."""
        if asked is event.subject and (role := next(clauses(event.verb), [""])[0]) in CLAUSE_SLOTS:
            return CLAUSE_SLOTS[role]
        first = next(iter(event.complements), None)
        if event.object or not first or first.noun is asked or first.role == "when":
            return ""
        if first.role == "what":
            return f"{first.preposition} {_placeholder(first.noun)}"
        return "somewhere" if asked is event.subject and event.lemma not in COMPLETE_VERBS else ""

    if event.subject and (event.object or tail(event.subject) or not _needs_more(event)):
        yield ask(event.subject, _wh(event.subject), plain, direct, tail(event.subject))
    if event.object:
        ending = "somewhere" if event.lemma in ("put", "place") and not event.particle else ""
        yield ask(event.object, _wh(event.object), auxiliary, subject, verb, ending)
    for role, clause in clauses(event.verb):
        ending = {"said": "", "intended": "to do", "when": direct or tail(clause)}[role]
        question = " ".join(filter(None, [auxiliary, subject, verb, ending]))
        yield Role(f"{'When' if role == 'when' else 'What'} {question}?", *span(clause))
    asked = set()
    for role, preposition, start, noun in event.complements:
        if (role, preposition if role == "what" else "") in asked:
            continue
        asked.add((role, preposition if role == "what" else ""))
        if role == "what":
            yield ask(noun, _wh(noun), auxiliary, subject, verb, direct, preposition)
        else:
            yield ask(noun, role, auxiliary, subject, verb, direct, tail(noun), start=start)


def _needs_more(event: Event) -> bool:
    """ "Who is getting?" is no question."""
    following = event.verb.child("xcomp", "acomp", "oprd", "prep", "dobj")
    is_relation = event.lemma in lexicon.STATIVE_VERBS or event.lemma in INCOMPLETE_VERBS
    return is_relation or (following is not None and event.lemma not in COMPLETE_VERBS)


def _wh(noun: Word) -> str:
    return "who" if is_person(noun) else "what"


def _placeholder(noun: Word) -> str:
    return "someone" if is_person(noun) else "something"


def _verb_slots(event: Event) -> tuple[str, str, str]:
    """The auxiliary, the verb that follows the subject, and the two as a statement has them."""
    spelled = PLURAL_AUXILIARIES | CONTRACTIONS
    chain = [word for word in event.auxiliaries if word != "to"]
    chain[:1] = [spelled.get(word, word) for word in chain[:1]]
    form, tag = event.verb.lower, event.verb.tag
    simple = ""
    if chain and chain[0] in ("be", "being", "been", "having", "get", "gets", "getting", "got"):
        chain = ["is"] if event.passive else ["has"] if tag == "VBN" else []
    if "to" in event.auxiliaries and not chain:
        above = verb_lemma(event.verb.head.lower)
        chain = ["is", verb_form(above if above in INTENDING_VERBS else "go", "VBG"), "to"]
    elif not chain and event.passive:
        chain = ["is"]
    elif not chain and tag not in ("VBD", "VBN") and event.lemma not in lexicon.STATIVE_VERBS:
        chain, form = ["is"], verb_form(event.lemma, "VBG")  # as one asks about a picture
    elif not chain:
        past = tag in ("VBD", "VBN")
        chain, form = ["did" if past else "does"], event.lemma
        simple = verb_form(event.lemma, "VBD" if past else "VBZ")
    verb = " ".join(filter(None, [*["not"] * event.negated, *chain[1:], form, event.particle]))
    plain = f"{simple} {event.particle}".strip() if simple and not event.negated else ""
    return chain[0], verb, plain or f"{chain[0]} {verb}"
