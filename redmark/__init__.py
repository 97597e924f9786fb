"""Find, mark and repair errors in generated images.

verdict = redmark.verify("cup.png", "a cup, with no spoon")
scores = redmark.score(images, prompts)
result = redmark.refine("cup.png", "a cup, with no spoon", rounds=3)
with redmark.open("workspace") as workspace:
    workspace.evaluate("base")
"""

import importlib
import pathlib
import typing

# Installed, models/, storage/, studio/ and assets/ are inside this folder. In a checkout they are beside it, and the
# links to them are only for editors and type checkers, since Windows and some uploads drop links.
_models = pathlib.Path(__file__).resolve().with_name("models")
if _models.is_symlink() or not _models.is_dir():
    __path__.insert(0, str(_models.parents[1]))

# Each name is imported when it is first used, so that `import redmark` and `redmark --help` start at once.
_HOMES = {
    "Box": "models.verdict",
    "Claim": "models.verdict",
    "ImageVerdict": "results",
    "Item": "opened",
    "OpenWorkspace": "opened",
    "RedmarkError": "models.errors",
    "Region": "models.verdict",
    "Repair": "results",
    "VerifierOptions": "models.verifiers.options",
    "open": "opened",
    "refine": "api",
    "score": "api",
    "unload": "api",
    "verify": "api",
}
__all__ = [
    "Box",
    "Claim",
    "ImageVerdict",
    "Item",
    "OpenWorkspace",
    "RedmarkError",
    "Region",
    "Repair",
    "VerifierOptions",
    "open",
    "refine",
    "score",
    "unload",
    "verify",
]

if typing.TYPE_CHECKING:
    from redmark.api import refine, score, unload, verify
    from redmark.models.errors import RedmarkError
    from redmark.models.verdict import Box, Claim, Region
    from redmark.models.verifiers.options import VerifierOptions
    from redmark.opened import Item, OpenWorkspace, open
    from redmark.results import ImageVerdict, Repair

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("redmark")
        if name not in _HOMES:
            raise AttributeError(f"module 'redmark' has no attribute '{name}'")
        return getattr(importlib.import_module(f"redmark.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
