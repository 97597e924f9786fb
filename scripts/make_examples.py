"""Rebuilds assets/examples: scikit-image's public-domain photos, with the checklist's real predictions."""

import json
import tempfile
from pathlib import Path

import skimage.data
from PIL import Image

from redmark.assets import ASSETS
from redmark.models.verifiers import load_verifier
from redmark.models.verifiers.base import Query
from redmark.storage.image_store import ImageStore

FOLDER = ASSETS / "examples"
CASES = [
    ("no-spoon", "coffee", "a cup, with no spoon"),
    ("cat", "chelsea", "a photo of a cat"),
    ("dog", "chelsea", "a photo of a dog"),
    ("blue-cup", "coffee", "a blue cup"),
    ("astronaut", "astronaut", "a smiling astronaut in an orange suit"),
    ("two-people", "camera", "two people"),
    ("rocket", "rocket", "a white rocket on its launch pad at dusk"),
    ("spoon-left", "coffee", "a spoon to the left of a cup"),
    ("beach", "rocket", "a sunny beach with palm trees"),
    ("photographer", "camera", "a man with a camera on a tripod"),
    ("astronaut-dog", "astronaut", "a person and a dog"),
    ("cup-and-spoon", "coffee", "one cup and one spoon"),
]


def main() -> None:
    verifier = load_verifier("checklist")
    for photo in {photo for _, photo, _ in CASES}:
        Image.fromarray(getattr(skimage.data, photo)()).convert("RGB").save(
            FOLDER / f"{photo}.jpg", quality=93, subsampling=0
        )
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        store = ImageStore(Path(scratch))
        for item_id, photo, prompt in CASES:
            picture = store.picture(store.add_path(FOLDER / f"{photo}.jpg").name)
            [verdict] = verifier.verify([Query(picture, prompt)])
            prediction = {"run": "examples", **verdict.model_dump(mode="json", exclude_defaults=True)}
            lines.append(
                json.dumps(
                    {"id": item_id, "image": f"{photo}.jpg", "prompt": prompt, "predictions": [prediction]},
                    ensure_ascii=False,
                )
            )
    (FOLDER / "items.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
