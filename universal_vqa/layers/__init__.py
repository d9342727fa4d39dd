"""What several models share.

Axis names: B questions, T tokens, N regions, D features, H hidden units, A answers.
Weights are float32. A layer computes in the type of its input, apart from norms and gates, which
use at least float32.
"""
