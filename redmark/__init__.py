"""Find, mark and repair errors in generated images."""

from pathlib import Path as _Path

# Installed, models/, storage/, studio/ and assets/ are inside this folder. In a checkout they are beside it, and the
# links to them are only for editors and type checkers, since Windows and some uploads drop links.
_models = _Path(__file__).resolve().with_name("models")
if _models.is_symlink() or not _models.is_dir():
    __path__.insert(0, str(_models.parents[1]))
