"""Tables that give prompts and name no image files, as benchmarks do. They meet their images by id or by place."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from redmark.storage.importing.answers import sounds_like_a_verdict
from redmark.storage.importing.batch import Batch
from redmark.storage.importing.listing import Listed, Place
from redmark.storage.importing.reading import folded, plain_name, stem_of

SAMPLES = "samples"  # GenEval's and T2I-CompBench's folder of images
_ID_COLUMN = re.compile(r"(?:id|idx|index|key|name|stem|number)$")
_NUMBERED_SAMPLE = re.compile(r"(\D.*)[_-]\d{1,3}")  # p01_0.png, the first for p01
_SECRET = re.compile(r"key|token|secret|password|auth")
_NOT_GENERATED = {"mask", "masks", "label", "labels", "seg", "depth", "thumbnails", "thumbs"}  # folders
Cells = dict[str, Any]


class Stated(NamedTuple):
    prompt: str
    meta: Cells
    place: Place | None = None  # of a benchmark's list. The folders from there to the image name its generator


def may_hold_ids(column: str) -> bool:
    return bool(_ID_COLUMN.search(plain_name(column)))


def _key(value: object) -> str:
    """17, 17.0 and 00017.png are one id."""
    text = stem_of(folded(str(value).strip()))
    return text.removesuffix(".0").lstrip("0") or "0" if re.fullmatch(r"[0-9]+(?:\.0)?", text) else text


def _keys_of(image: Listed) -> list[str]:
    """The ids that its name may stand for, the likelier first."""
    sample = _NUMBERED_SAMPLE.fullmatch(image.stem)
    return [_key(image.stem), _key(sample[1])] if sample else [_key(image.stem)]


@dataclass
class _List:
    table: Listed
    place: Place  # of its images
    rows: list[tuple[str, Cells]]  # each one's prompt, and its other cells
    used: set[int] = field(default_factory=set)  # positions of the rows that have met an image
    names_an_image: bool = False
    doubt: str = ""  # why its ids cannot be trusted


class _Hit(NamedTuple):
    source: _List
    position: int

    @property
    def prompt(self) -> str:
        return self.source.rows[self.position][0]


class PromptLists:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._lists: list[_List] = []
        self._by_id: defaultdict[str, list[_Hit]] = defaultdict(list)
        self._by_prompt: defaultdict[str, list[_Hit]] = defaultdict(list)
        self._for_samples: dict[Place, Stated] = {}
        self._for_one_image: dict[tuple[Place, str], Stated] = {}

    def add(self, table: Listed, rows: list[tuple[str, Cells]]) -> None:
        if len(rows) == 1 and self._add_single(table, *rows[0]):
            return
        listing = self.batch.listing
        source = _List(table, listing.place_of_images_for(table), rows)
        self._lists.append(source)
        columns = list(dict.fromkeys(column for _, cells in rows for column in cells))
        image_keys = {key for image in listing.images if image.is_in(source.place) for key in _keys_of(image)}
        chosen = plain_name(self.batch.options.columns.get("id", ""))
        for column in columns:
            if plain_name(column) == chosen if chosen else may_hold_ids(column):
                keys = {at: _key(cells[column]) for at, (_, cells) in enumerate(rows) if column in cells}
                source.doubt = source.doubt or _offset_doubt(table, set(keys.values()), image_keys)
                source.names_an_image |= not image_keys.isdisjoint(keys.values())
                for position, key in keys.items():
                    self._by_id[key].append(_Hit(source, position))
        for position, (prompt, _) in enumerate(rows):
            self._by_prompt[prompt].append(_Hit(source, position))

    def _add_single(self, table: Listed, prompt: str, cells: Cells) -> bool:
        """One row can be about the image of its file's name, or about the samples beside it."""
        listing = self.batch.listing
        stem = stem_of(folded(table.path.stem).removesuffix(".swarm"))
        if any(image.folders == table.folders for image in listing.images_by_stem.get(stem, [])):
            # A generator's settings were never meant for publishing.
            plain = {name: value for name, value in cells.items() if not isinstance(value, dict | list)}
            meta = {name: value for name, value in plain.items() if not _SECRET.search(name.lower())}
            self._for_one_image[table.folders, stem] = Stated(prompt, meta)
            return True
        if table.path.stem == "metadata" and (table.path.parent / SAMPLES).is_dir():
            self._for_samples[(*table.folders, SAMPLES)] = Stated(prompt, cells, ())
            return True
        return False

    def is_contact_sheet(self, image: Listed) -> bool:
        """GenEval saves a grid of the samples beside them."""
        return image.stem == "grid" and (*image.folders, SAMPLES) in self._for_samples

    def for_image(self, image: Listed, item_id: str | None) -> Stated | None:
        """`item_id` is one that another table gave the image. Raises ValueError where the lists leave a doubt."""
        own = self._for_one_image.get((image.folders, image.stem)) or self._for_samples.get(image.folders)
        if own or not self._lists or _NOT_GENERATED & set(map(folded, image.folders)):
            return own
        keys = [_key(item_id), *_keys_of(image)] if item_id else _keys_of(image)
        key = next((key for key in keys if key in self._by_id), "")
        hits = [hit for hit in self._by_id.get(key, []) if image.is_in(hit.source.place)]
        if not hits:
            return None
        depth = max(len(hit.source.place) for hit in hits)
        hits = [hit for hit in hits if len(hit.source.place) == depth]  # the nearest lists
        if doubt := next((hit.source.doubt for hit in hits if hit.source.doubt), ""):
            raise ValueError(doubt)
        prompts = list(dict.fromkeys(hit.prompt for hit in hits))
        if len(prompts) > 1:
            raise ValueError(
                f'{hits[0].source.table.name} makes it "{prompts[0][:60]}" or "{prompts[1][:60]}" '
                "(--map id=COLUMN chooses among columns of ids)"
            )
        if not prompts[0]:
            raise ValueError(f"its row in {hits[0].source.table.name} has an empty prompt")
        return Stated(prompts[0], _meta_of(hits), hits[0].source.place)

    def doubt_about(self, image: Listed) -> str:
        """Why an image that no row is joined to may have its prompt in a list all the same."""
        for source in self._lists:
            is_joined = source.used or source.names_an_image
            if image.is_in(source.place) and len(source.rows) > 1 and (source.doubt or not is_joined):
                return source.doubt or f"{source.table.name} may have its prompt, and no id there names it"
        return ""

    def fields_for(self, prompt: str) -> Cells:
        """What the lists say of a prompt that an image already has."""
        return _meta_of(self._by_prompt.get(prompt, []))

    def notes(self) -> Iterator[str]:
        for source in self._lists:
            name = source.table.name
            if not source.used:
                yield f"Passed over: {name} has prompts, and no ids that name an image: give --map image=COLUMN."
                continue
            yield f"{name}: {len(source.used):,} of its {len(source.rows):,} rows were joined to images."
            for column in filter(sounds_like_a_verdict, source.rows[0][1]):
                yield f'{name}: "{column}" is kept in meta. A verdict needs its own image: --map image=COLUMN.'


def _meta_of(hits: list[_Hit]) -> Cells:
    """Where a list has several rows for one prompt, as with TIFA's questions, they go under the list's name."""
    by_list: defaultdict[str, dict[int, Cells]] = defaultdict(dict)
    for hit in hits:
        hit.source.used.add(hit.position)
        by_list[hit.source.table.path.stem][hit.position] = hit.source.rows[hit.position][1]
    meta: Cells = {}
    for name, by_position in by_list.items():
        first, *others = rows = list(by_position.values())
        common = {key: value for key, value in first.items() if all(row.get(key) == value for row in others)}
        meta |= common
        if others:
            meta[name] = [{key: value for key, value in row.items() if key not in common} for row in rows]
    return {"prompt_id" if plain_name(key) == "id" else key: value for key, value in meta.items()}


def _offset_doubt(table: Listed, keys: set[str], image_keys: set[str]) -> str:
    """Ids from 1 and files from 0 would match nearly all, and each wrongly."""
    if len(keys) < 2 or not all(key.isascii() and key.isdecimal() for key in keys):
        return ""
    first = min(map(int, keys))
    files_start_earlier = first == 1 and "0" in image_keys
    files_start_later = first == 0 and "1" in image_keys and "0" not in image_keys
    is_shifted = files_start_earlier or files_start_later
    return f"the ids in {table.name} seem one off from the images' numbers" if is_shifted else ""
