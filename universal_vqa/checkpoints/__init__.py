"""A run on disk: its folder, its checkpoints, and the formats of earlier releases."""
