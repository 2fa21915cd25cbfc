"""Bundled public text and ready study files."""

from pathlib import Path

STUDIES = Path(__file__).parent / "studies"
TEXT = Path(__file__).parent / "text"
