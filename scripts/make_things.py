"""Writes models/claims/things.toml: the English nouns that name something a picture can show.

    python scripts/make_things.py WORDNET

WORDNET is a folder with the files of WordNet 3.0, as Debian's wordnet-base and wordnet-sense-index install them.
"""

import re
import sys
import textwrap
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

TARGET = Path(__file__).parents[1] / "models" / "claims" / "things.toml"
# Each is a word and the number of its sense. Whatever is a kind of one of these belongs to the list.
PLAIN = """
    animal:1 vascular_plant:1 fungus:1 food:2 dish:2 beverage:1 dairy_product:1 fruit:1 vehicle:1 public_transport:1
    furniture:1 clothing:1 footwear:2 jewelry:1 building:1 housing:1 tower:1 bridge:1 musical_instrument:1
    tableware:1 kitchen_utensil:1 home_appliance:1 plaything:1 weapon:1 sports_equipment:1 timepiece:1 bag:1
    vessel:3 bedclothes:1 body_of_water:1 natural_elevation:1 shore:1 imaginary_being:1
"""
OTHER = """
    object:1 food:1 body_part:1 body_covering:1 atmospheric_phenomenon:1 plane_figure:1 solid:3 sign:2 vegetation:1
    emblem:1 marker:2 buoy:1 musical_organization:1
"""
# These are objects to WordNet, and are the picture itself or a place in it to a prompt.
NEVER = "creation:2 location:1"
SPARED = "geographical_area:1 district:1 sculpture:1 book:1"  # from NEVER
LEAST_SHARE = 0.25  # of a word's uses in WordNet's tagged texts


class Sense(NamedTuple):
    number: int  # 1 is the commonest
    uses: int
    synset: str


def main(wordnet: Path) -> None:
    lines = (wordnet / "data.noun").read_text().splitlines()
    licence = [line.strip().partition(" ")[2] for line in lines if line.startswith(" ")]
    entries = {line[:8]: line.partition("|")[0] for line in lines if not line.startswith(" ")}
    senses: dict[str, list[Sense]] = defaultdict(list)
    adjective_uses: Counter[str] = Counter()  # a word with no adjective sense is not in it
    for line in (wordnet / "index.sense").read_text().splitlines():
        key, synset, number, uses = line.split()
        word, _, part_of_speech = key.partition("%")
        if part_of_speech.startswith("1") and f" {word} " in entries[synset]:  # a name has capitals there
            senses[word].append(Sense(int(number), int(uses), synset))
        elif part_of_speech.startswith(("3", "5")):
            adjective_uses[word] += int(uses)

    @cache
    def ancestry(synset: str) -> frozenset[str]:
        parents = re.findall(r" @ (\d{8}) n", entries[synset])
        return frozenset({synset}).union(*map(ancestry, parents))

    def synsets(listed: str) -> set[str]:
        named = (name.split(":") for name in listed.split())
        return {sense.synset for word, number in named for sense in senses[word] if sense.number == int(number)}

    plain, other, never, spared, people = map(synsets, (PLAIN, OTHER, NEVER, SPARED, "person:1"))

    def is_visible(sense: Sense) -> bool:
        above = ancestry(sense.synset)
        return bool(above & (plain | spared) or (above & other and not above & never))

    lists: dict[str, list[str]] = {"plain": [], "other": []}
    for word, meanings in sorted(senses.items()):
        if not re.fullmatch(r"[a-z-]{3,}(_[a-z-]+)?", word):
            continue
        uses = sum(sense.uses + 1 for sense in meanings) + adjective_uses[word]
        visible_uses = sum(sense.uses + 1 for sense in meanings if is_visible(sense))
        # WordNet lists "a fierce person" before the animal for "tiger", and the like for many others.
        first = min(meanings, key=lambda sense: (not sense.uses and bool(ancestry(sense.synset) & people), sense))
        is_mostly_a_noun = word not in adjective_uses or first.uses > adjective_uses[word]
        if ancestry(first.synset) & plain and is_mostly_a_noun:
            lists["plain"].append(word)
        elif visible_uses >= LEAST_SHARE * uses:
            lists["other"].append(word)

    heading = ["Written by scripts/make_things.py from WordNet 3.0, whose notice follows.", "", *licence]
    text = "\n".join(f"# {line}".rstrip() for line in heading) + "\n"
    for name, words in lists.items():
        text += f"\n{name} = '''\n{textwrap.fill(' '.join(words), 120, break_on_hyphens=False)}\n'''\n"
    TARGET.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
