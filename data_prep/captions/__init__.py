"""Captions to question-answer pairs: section 3 of the zero-shot paper."""
