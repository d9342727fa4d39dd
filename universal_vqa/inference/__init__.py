"""Trained networks at work: answers, features from pictures, explanations, rewrites."""
