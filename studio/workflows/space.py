"""Hugging Face Spaces: the folder to push, and whether a Space can keep a team's work."""

import os
import shutil
from importlib import metadata
from pathlib import Path

from redmark.assets import ASSETS, PACKAGE
from redmark.models.errors import RedmarkError
from redmark.storage.exporting.manifest import FORMAT_VERSION, Manifest
from redmark.storage.exporting.replacing import replacing

_FOLDERS = ("assets", "models", "storage", "studio")
_LAUNCHER = 'from redmark.studio.cli import main\n\nmain(["serve"])\n'
_CARD = """---
title: Redmark
sdk: gradio
sdk_version: {gradio}
python_version: "3.12"
app_file: app.py
license: apache-2.0
---

Find, mark and repair errors in generated images.
"""


def write_space(out: Path) -> None:
    """The installed source, with what a Space needs to start it."""
    # A Space installs these before the source is there, so they cannot name the package itself.
    declared = (requirement.partition(";") for requirement in metadata.requires("redmark") or ())
    requirements = [name.strip() for name, _, extra in declared if not extra or "postgres" in extra]
    with replacing(out, Manifest(redmark=FORMAT_VERSION, format="space")) as folder:
        package = folder / "redmark"
        shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", *_FOLDERS))
        for name in _FOLDERS:
            shutil.copytree(ASSETS.parent / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "app.py").write_text(_LAUNCHER)
        (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
        (folder / "README.md").write_text(_CARD.format(gradio=metadata.version("gradio")))


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def runs_as_demo(workspace: Path) -> bool:
    """A Space is a demo unless it has been given a database, and then its images need a disk that lasts too."""
    if "SPACE_ID" not in os.environ:
        return False
    if not os.environ.get("REDMARK_DATABASE_URL"):
        return True
    folder = workspace.expanduser().resolve()
    if not any(os.path.ismount(place) for place in (folder, *folder.parents[:-1])):
        raise RedmarkError(
            f"This Space's disk is wiped when it restarts, and the images in {folder} would go with it: "
            "set REDMARK_WORKSPACE to a folder on mounted storage, such as /data/workspace."
        )
    return False
