"""From the way a file names a picture to that picture's path. A file in another folder is another picture."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from redmark.models.errors import RedmarkError
from redmark.storage.importing.batch import UPLOAD_PREFIX, Batch
from redmark.storage.importing.listing import Listed, Listing, Place, listed_in
from redmark.storage.importing.reading import folded, is_image_name, stem_of

_REMOTE = re.compile(r"\w\w+://|/data/")  # a URL, or a path on a Label Studio server
_UPLOADED = re.compile(r"^(?:.*/upload/(?:\d+/)?|(?:.*/)?(?=[0-9a-f]{8}-[^/]*$))")  # Label Studio's own folders


class _Match(NamedTuple):
    image: Listed
    shared: int  # folders that both paths have, counting outwards from the file
    is_whole: bool  # none of the written folders had to be left out


class Locator:
    def __init__(
        self, table: Listed, batch: Batch, references: Callable[[], Iterable[object]] = tuple, *, foreign: bool = False
    ) -> None:
        """`references` gives all that the table names. `foreign` is for paths that belong to another program."""
        self.table = table
        self.batch = batch
        self.references = references
        self.foreign = foreign
        self._bases = [base.resolve() for base in (batch.options.images, table.path.parent) if base]
        self._has_noted = False
        self.find = lru_cache(maxsize=4096)(self._find)

    def _find(self, reference: str) -> str:
        written = reference.strip().replace("\\", "/")
        found = self._as_written(written) or self._search(written)
        if found:
            return os.path.normpath(found)
        if _REMOTE.match(written):
            raise RedmarkError(
                f"The image {reference} is not fetched: put the files in a folder and give it as --images."
            )
        place = " in the upload" if self.table.fence else ""
        others = self._named_like(written)
        hint = f": {others[0].name} is in another folder, which --images can name if it is the one" if others else ""
        raise RedmarkError(f"There is no image file {reference}{place}{hint}.")

    def _as_written(self, written: str) -> Path | None:
        if "\0" in written or len(written) > 4096:
            return None
        spellings = [written]
        if not written.isascii():  # macOS writes é as two characters
            spellings += [unicodedata.normalize(form, written) for form in ("NFC", "NFD")]
        candidates = (base / spelling for base in self._bases for spelling in spellings)
        return next((path for path in candidates if path.is_file() and self._may_read(path)), None)

    def _may_read(self, path: Path) -> bool:
        if not self.table.fence:
            return True
        allowed = [base.resolve() for base in (self.table.fence, self.batch.options.images) if base]
        return any(path.resolve().is_relative_to(base) for base in allowed)

    @cached_property
    def _searched(self) -> tuple[Listing, Place]:
        """Where to look when a path leads nowhere."""
        if self.batch.other_images:
            return self.batch.other_images, ()
        if self.batch.listing.files:
            return self.batch.listing, self.batch.listing.place_of_images_for(self.table)
        folder = self.table.path.parent.resolve()
        return Listing(listed_in(folder, depth=None if self.foreign else 2), folder.name), ()

    def _search(self, written: str) -> Path | None:
        best = self._best_matches(written)
        if len(best) > 1:
            raise RedmarkError(f"The image {written} could be {best[0].image.name} or {best[1].image.name}.")
        if not best:
            return None
        [match] = best
        if not match.is_whole:
            self._require_unrivalled(written, match.image)
        if not self._has_noted:
            self._has_noted = True
            self.batch.note(f"{self.table.name}: images were found by their names, as {written} at {match.image.name}.")
        return match.image.path

    def _best_matches(self, written: str) -> list[_Match]:
        """The files of this name whose folders are most like the written ones."""
        *folders, _ = self._parts(written)
        matches = [match for image in self._named_like(written) if (match := self._match(image, folders))]
        if not (self.foreign or self.batch.other_images or self.table.fence):
            matches = [match for match in matches if self._suits_a_disk(match, written)]
        most = max((match.shared for match in matches), default=0)
        return [match for match in matches if match.shared == most]

    def _suits_a_disk(self, match: _Match, written: str) -> bool:
        """An upload loses its folders, and a disk does not. Nor is all that lies around a lone table meant for it."""
        *folders, name = self._parts(written)
        is_in_place = len(match.image.folders) == match.shared
        return match.shared == len(folders) and (
            is_in_place or bool(self.batch.listing.files) or not is_image_name(name)
        )

    def _match(self, image: Listed, written: list[str]) -> _Match | None:
        """Every folder that both paths have must match: a/1.png is not b/1.png, though either may be a bare 1.png."""
        _, place = self._searched
        is_near = image.is_in(place)
        actual = [folded(name) for name in (image.folders[len(place) :] if is_near else image.folders)]
        # A zip may stand for a folder of its name, or for none. So may images/ for another program's paths.
        skipped = [name for name in actual if name.endswith(".zip") or (self.foreign and name == "images")]
        for folders in ([name.removesuffix(".zip") for name in actual], [one for one in actual if one not in skipped]):
            shared = min(len(folders), len(written))
            if folders[len(folders) - shared :] == written[len(written) - shared :] and (is_near or shared):
                return _Match(image, shared, is_whole=shared == len(written))
        return None

    def _parts(self, written: str) -> list[str]:
        """Its folders and then its name, folded."""
        if self.foreign or _REMOTE.match(written):
            written = written.split("?d=")[-1].split("?")[0]  # Label Studio's /data/local-files/?d=PATH
            written = _UPLOADED.sub("", written)
        return [part for part in folded(unquote(written)).split("/") if part not in ("", ".", "..")] or [""]

    def _named_like(self, written: str) -> list[Listed]:
        """A name with no extension stands for any."""
        listing, _ = self._searched
        name = self._parts(written)[-1]
        for spelling in (name, UPLOAD_PREFIX.sub("", name) if self.foreign else name):
            images = listing.images_by_stem.get(stem_of(spelling), [])
            if is_image_name(spelling):
                images = [image for image in images if folded(image.path.name) == spelling]
            if images:
                return images
        return []

    def _require_unrivalled(self, written: str, image: Listed) -> None:
        """flux/1.png and sdxl/1.png cannot both be one bare 1.png, and flux/2.png is not in the folder sdxl."""
        rivals = sorted(self._claimants[image.path] - {self._key(written)})
        if rivals:
            raise RedmarkError(f"{written} and {rivals[0]} would both be {image.name}: keep the images' own folders.")
        title = folded(self._searched[0].title)
        own_folder = self._parts(written)[-2:-1]
        if not image.folders and own_folder not in ([], [title]) and title in self._written_folders:
            raise RedmarkError(f"There is no image file {written}: {image.name} is in the folder {title}.")

    def _key(self, written: str) -> str:
        return "/".join(self._parts(written))

    @cached_property
    def _all_written(self) -> set[str]:
        return {one.strip().replace("\\", "/") for one in self.references() if isinstance(one, str)}

    @cached_property
    def _written_folders(self) -> set[str]:
        return {folder for written in self._all_written for folder in self._parts(written)[-2:-1]}

    @cached_property
    def _claimants(self) -> defaultdict[Path, set[str]]:
        """For each file, the names in the table that could mean it."""
        claimants = defaultdict(set)
        for written in self._all_written:
            matches = self._best_matches(written)
            if len(matches) == 1:
                claimants[matches[0].image.path].add(self._key(written))
        return claimants
