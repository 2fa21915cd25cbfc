"""Checkpoints, text, language models and users' matchers."""
