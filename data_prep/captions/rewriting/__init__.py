"""Paraphrase and back-translation of template questions, by T5."""
