"""Planted dictionaries, tiny models and other helpers that the tests share."""
