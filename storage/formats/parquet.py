"""Parquet files with their pictures inside, as `datasets` reads them."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_GROUP = 64  # rows in memory at once


def picture(path: Path) -> dict[str, Any]:
    return {"bytes": path.read_bytes(), "path": path.name}


def write_parquet(path: Path, columns: dict[str, Any], rows: Iterable[dict[str, Any]]) -> None:
    """Nothing is written where there are no rows."""
    image = {"_type": "Image"}
    features = {
        name: image if kind == IMAGE else [image] for name, kind in columns.items() if kind in (IMAGE, pa.list_(IMAGE))
    }
    schema, rows = pa.schema(columns, {"huggingface": json.dumps({"info": {"features": features}})}), iter(rows)
    if group := list(islice(rows, _GROUP)):
        path.parent.mkdir(exist_ok=True)
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            while group:
                writer.write_table(pa.Table.from_pylist(group, schema))
                group = list(islice(rows, _GROUP))
