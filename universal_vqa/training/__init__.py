"""The one training loop: its step, optimiser, input pipeline, logging and resuming."""
