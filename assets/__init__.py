"""The editor's scripts and styles, and the example set."""

from pathlib import Path

ASSETS = Path(__file__).parent
