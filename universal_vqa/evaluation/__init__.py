"""Predictions for a whole split, their scores, and what those must be read beside."""
