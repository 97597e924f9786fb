"""`python -m redmark` is the `redmark` command, for launchers such as `accelerate launch -m redmark train …`."""

import sys
from pathlib import Path

from redmark.studio.cli import main

if __name__ == "__main__":
    # `-m` puts the current folder first, where a project's own `datasets/` would hide the library of that name.
    if not sys.flags.safe_path and Path(sys.path[0]).resolve() == Path.cwd():
        del sys.path[0]
    main()
