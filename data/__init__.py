"""Bundled public text and ready study files."""

from pathlib import Path

STUDIES = Path(__file__).parent / "studies"
HIERARCHIES = Path(__file__).parent / "hierarchies"
MAPS = Path(__file__).parent / "maps"
TEXT = Path(__file__).parent / "text"
