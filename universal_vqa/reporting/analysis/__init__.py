"""The zero-shot paper's analyses: its Figure 3, and the error analysis of its section 6."""
