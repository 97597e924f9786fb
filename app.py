"""`python app.py` is `redmark serve`, and takes the same options."""

import sys

from redmark.studio.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
