"""Getting the Library ready while the studio starts."""

import os
import sys
from contextlib import suppress
from itertools import islice

from redmark.models.errors import RedmarkError
from redmark.storage import library
from redmark.storage.catalogue import browsing
from redmark.storage.workspace import Workspace

_ITEMS = 2000  # whose thumbnails are made ahead. Any other is made when it is first shown


def warm_library(workspace: Workspace) -> None:
    """For a thread of its own. Whatever fails here fails again, with a message, when somebody needs it."""
    with suppress(RedmarkError, OSError):
        browsing.warm_up(workspace)
        if sys.platform == "linux":  # where priority belongs to a thread
            os.nice(10)
        for image in dict.fromkeys(item.image for item in islice(library.select_items(workspace), _ITEMS)):
            with suppress(RedmarkError):
                workspace.images.thumbnail(image)
