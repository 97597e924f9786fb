"""The editor's scripts and styles, the report templates and the example set."""

from pathlib import Path

import redmark

ASSETS = Path(__file__).parent
PACKAGE = Path(redmark.__file__).resolve().parent  # beside ASSETS in a checkout, and around it when installed
