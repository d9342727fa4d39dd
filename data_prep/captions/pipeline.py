"""The spaCy pipeline, which is one setting: a package's name or a folder."""

import functools
import os
from typing import TYPE_CHECKING

from universal_vqa.errors import UserError

if TYPE_CHECKING:
    from spacy.language import Language

DEFAULT = "en_core_web_md"


def load_pipeline(name: str = "") -> Language:
    """The one named, else $UNIVERSAL_VQA_SPACY, else the default. A process loads it once."""
    return _load(name or os.environ.get("UNIVERSAL_VQA_SPACY") or DEFAULT)


@functools.cache
def _load(name: str) -> Language:
    import spacy
    from thinc.api import use_ops

    advice = f"Run `python -m spacy download {DEFAULT}`, or name another with --pipeline."
    try:
        with use_ops("numpy", use_blis=False):  # NumPy's own BLAS parses in 60% of the time
            nlp = spacy.load(name, exclude=["ner", "senter"])
    except OSError, AttributeError:  # the latter for a package that is not a pipeline
        raise UserError(f"There is no spaCy pipeline {name!r}. {advice}") from None
    if nlp.lang != "en" or not {"tagger", "parser"} <= set(nlp.pipe_names):
        raise UserError(f"The spaCy pipeline {name!r} has no English tagger and parser. {advice}")
    return nlp
