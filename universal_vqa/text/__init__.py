"""Tokenizers, word vectors and T5."""

import os

# Otherwise transformers announces that PyTorch is missing, which its tokenizers do not need.
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
