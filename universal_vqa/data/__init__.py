"""Prepared data: questions, region features, vocabularies and batches.

This file imports nothing, so that reading a question does not start JAX.
"""
