"""CLEVR-style scenes, functional programs and questions."""
