"""Parquet files with their pictures inside, as `datasets` reads them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_GROUP = 64  # rows in memory at once
_GROUP_BYTES = 128 * 2**20


def struct_of(model: type[BaseModel]) -> Any:
    """The Arrow type of a flat model's dump."""
    fields = model.model_json_schema(mode="validation")["properties"]
    return pa.struct({name: _arrow_type(schema) for name, schema in fields.items()})


def _arrow_type(schema: dict[str, Any]) -> Any:
    """Any Arrow value can be null, so an optional field has the type of its value."""
    if "anyOf" in schema:
        return _arrow_type(schema["anyOf"][0])
    if schema["type"] == "array":
        return pa.list_(_arrow_type(schema.get("items") or schema["prefixItems"][0]))
    return {"string": pa.string(), "boolean": pa.bool_(), "integer": pa.int64(), "number": pa.float64()}[schema["type"]]


def picture(data: bytes, name: str) -> dict[str, Any]:
    return {"bytes": data, "path": name}


def _next_group(rows: Iterator[Mapping[str, object]]) -> list[Mapping[str, object]]:
    group = []
    size = 0
    for row in islice(rows, _GROUP):
        group.append(row)
        cells = (cell for value in row.values() for cell in (value if isinstance(value, list) else [value]))
        size += sum(len(cell.get("bytes", b"")) for cell in cells if isinstance(cell, dict))
        if size > _GROUP_BYTES:
            break
    return group


def write_parquet(path: Path, columns: dict[str, Any], rows: Iterable[Mapping[str, object]]) -> None:
    """Nothing is written where there are no rows."""
    rows = iter(rows)
    group = _next_group(rows)
    if not group:
        return
    schema = _schema(columns)
    path.parent.mkdir(exist_ok=True)
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        while group:
            writer.write_table(pa.Table.from_pylist(group, schema))
            group = _next_group(rows)


def _schema(columns: dict[str, Any]) -> Any:
    """From each column's Arrow type, with the metadata that tells `datasets` which columns hold pictures."""
    features: dict[str, object] = {}
    for name, arrow_type in columns.items():
        if arrow_type == IMAGE:
            features[name] = {"_type": "Image"}
        elif arrow_type == pa.list_(IMAGE):
            features[name] = [{"_type": "Image"}]
    return pa.schema(columns, {"huggingface": json.dumps({"info": {"features": features}})})
