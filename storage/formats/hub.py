"""A folder to upload to the Hugging Face Hub as a dataset, with its card."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from redmark.models.verdict import Claim, Region
from redmark.storage.exporting.writing import Export
from redmark.storage.formats.parquet import IMAGE, picture, struct_of, write_parquet

_BOX = struct_of(Region)
_COLUMNS = {
    "id": pa.string(),
    "image": IMAGE,
    "references": pa.list_(IMAGE),
    "prompt": pa.string(),
    "question": pa.string(),
    "answer": pa.bool_(),
    "boxes": pa.list_(_BOX),
    "claims": pa.list_(struct_of(Claim)),
    "explanation": pa.string(),
    "source": pa.string(),
    "meta": pa.string(),
}
_CARD = """---
task_categories: [object-detection, image-text-to-text]
configs:
- config_name: default
  data_files:
{files}
---

# Errors in generated images

{rows:,} images, each with its prompt, a verdict and boxes around what is wrong. Exported from Redmark.

| Column | Meaning |
|---|---|
| `image`, `references` | The image that is judged, and any that are shown before it |
| `prompt`, `question` | What it should show, or what is asked of it |
| `answer` | True where it matches. False with no boxes is an error of the whole image |
| `boxes` | The errors, the main one first: `bbox` is [x1, y1, x2, y2] in pixels |
| A `span` | The start and end of some of the prompt's words, in Unicode code points |
| `claims` | Parts of the prompt, by `span`. `holds` is 0 for one that the image gets wrong |
| `explanation` | The annotation's own words, if any |
| `source` | Who made the annotation: {sources} |
| `meta` | Further fields, as JSON |

Add the licence and the origin of the images before you publish this.
"""


def write(export: Export) -> None:
    def rows(split: str) -> Iterator[dict[str, Any]]:
        for item, truth in export.truths(split):
            image, *references = (picture(export.image_bytes(name), name) for name in (item.image, *item.references))
            boxes = [region.model_dump() for region in truth.boxes]
            claims = [claim.model_dump() for claim in truth.claims]
            fields = {
                "id": item.id,
                "prompt": item.prompt,
                "question": item.question,
                "meta": json.dumps(item.meta, ensure_ascii=False),
            }
            yield vars(truth) | fields | {"image": image, "references": references, "boxes": boxes, "claims": claims}

    for split in export.splits:
        write_parquet(export.folder / "data" / f"{split}.parquet", _COLUMNS, rows(split))
    files = [
        f"  - {{split: {'validation' if split == 'val' else split}, path: data/{split}.parquet}}"
        for split in export.splits
        if export.counts[split]
    ]
    sources = ", ".join(f"{source} ({count:,})" for source, count in sorted(export.sources.items()))
    (export.folder / "README.md").write_text(
        _CARD.format(files="\n".join(files), rows=export.counts.total(), sources=sources), encoding="utf-8"
    )
