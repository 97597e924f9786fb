"""The editor's scripts and styles, the report templates and the example set."""

from importlib.resources import files
from pathlib import Path

ASSETS = Path(__file__).parent
PACKAGE = Path(str(files("redmark"))).resolve()  # beside ASSETS in a checkout, and around it when installed
