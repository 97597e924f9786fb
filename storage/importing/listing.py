"""The files of an import as one tree, in which a zip counts as a folder."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from redmark.storage.importing.reading import folded, is_image_name, stem_of, walk

Place = tuple[str, ...]  # folders, from the top of the import down


class Listed(NamedTuple):
    path: Path
    folders: Place = ()
    fence: Path | None = None  # the upload or the zip that it came in: what it names must be inside that too

    @property
    def name(self) -> str:
        """As people see it."""
        return "/".join((*self.folders, self.path.name))

    @property
    def stem(self) -> str:
        return folded(stem_of(self.path.name))

    def is_in(self, place: Place) -> bool:
        return self.folders[: len(place)] == place


def listed_in(folder: Path, place: Place = (), fence: Path | None = None, depth: int | None = None) -> Iterator[Listed]:
    top = len(folder.parts)
    return (Listed(path, (*place, *path.parts[top:-1]), fence) for path in walk(folder, depth))


class Listing:
    """`title` is the name of the top folder. The files are walked only once something asks for them."""

    def __init__(self, files: Iterable[Listed] = (), title: str = "") -> None:
        self._unwalked = files
        self.title = title

    @cached_property
    def files(self) -> list[Listed]:
        return list(self._unwalked)

    @cached_property
    def images(self) -> list[Listed]:
        return [file for file in self.files if is_image_name(file.path.name)]

    @cached_property
    def images_by_stem(self) -> dict[str, list[Listed]]:
        found = defaultdict(list)
        for image in self.images:
            found[image.stem].append(image)
        return dict(found)

    @cached_property
    def _by_place(self) -> dict[tuple[Place, str], Listed]:
        return {(file.folders, folded(file.path.name)): file for file in self.files}

    def file_at(self, folders: Place, name: str) -> Listed | None:
        return self._by_place.get((folders, folded(name)))

    @cached_property
    def _by_path(self) -> dict[str, Listed]:
        return {str(image.path): image for image in self.images}

    def image_at(self, path: str) -> Listed | None:
        return self._by_path.get(path)

    @cached_property
    def _places_with_images(self) -> set[Place]:
        innermost = {image.folders for image in self.images}
        return {place[:length] for place in innermost for length in range(len(place) + 1)}

    @cached_property
    def common_place(self) -> Place:
        """The innermost folder that holds every image."""
        places = {image.folders for image in self.images} or {()}
        first = min(places)
        last = max(places)
        length = next((at for at, name in enumerate(first) if last[at] != name), len(first))
        return first[:length]

    def place_of_images_for(self, table: Listed) -> Place:
        """The table's own folder or, as for annotations/ beside images/, the nearest around it that has images."""
        place = table.folders
        while place and place not in self._places_with_images:
            place = place[:-1]
        return place
