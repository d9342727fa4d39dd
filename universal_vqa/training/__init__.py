"""One training loop for every task, and evaluation of what it saves."""
