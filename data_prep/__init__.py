"""Offline work that runs once: official files and pictures to ArrayRecord shards."""
