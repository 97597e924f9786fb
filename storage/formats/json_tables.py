"""The shapes in which a JSON file holds a table."""

from typing import Any

from redmark.storage.formats.table import Columns
from redmark.storage.importing.reading import is_image_name


def is_prompt_to_path(data: Any) -> bool:
    """As in GenEval 2. Keys with no spaces are ids, as in TIFA."""
    return _leads_to_paths(data) and any(" " in key.strip() for key in data)


def _leads_to_paths(data: Any) -> bool:
    if not (isinstance(data, dict) and data):
        return False
    return all(value and all(map(is_image_name, _as_list(value))) for value in data.values())


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def rows_in(data: Any, columns: Columns) -> list[Any]:
    if isinstance(data, list):
        return data
    if not (isinstance(data, dict) and data):
        return [data]
    data = data.get("sui_image_params", data)  # SwarmUI's file beside an image
    if all(map(is_image_name, data)):
        return [_keyed("image", key, value) for key, value in data.items()]
    if data.keys() >= {"columns", "data"}:  # pandas, orient="split"
        return [dict(zip(data["columns"], cells, strict=True)) for cells in data["data"]]
    if columns.fullness(data) and (rows := _by_column(data, columns)):
        return rows
    if _leads_to_paths(data) and not columns.column_for("image", data):
        field = "prompt" if is_prompt_to_path(data) else "id"
        return [{field: key, "image": path} for key, paths in data.items() for path in _as_list(paths)]
    if columns.fullness(data) == 2:
        return [data]
    lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if tables := [rows for rows in lists if columns.fullness(rows[0]) > columns.fullness(data)]:
        return max(tables, key=lambda rows: columns.fullness(rows[0]))
    if columns.fullness(data):
        return [data]
    if all(isinstance(value, dict) for value in data.values()):  # pandas, orient="index"
        return [_keyed("index", key, value) for key, value in data.items()]
    sentences = [value for value in data.values() if isinstance(value, str) and " " in value.strip()]
    if 2 * len(sentences) > len(data):  # from id to prompt, unlike a file of settings
        return [_keyed("id", key, value) for key, value in data.items()]
    return lists[0] if lists else [data]


def _keyed(field: str, key: str, value: Any) -> dict[str, Any]:
    return {field: key} | (value if isinstance(value, dict) else {"prompt": value})


def _by_column(data: dict[str, Any], columns: Columns) -> list[dict[str, Any]]:
    """pandas' default, {column: {index: value}}, or a list for each column. Empty for anything else."""
    if all(isinstance(cells, list) for cells in data.values()) and len(set(map(len, data.values()))) == 1:
        return [dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True)]
    if not all(isinstance(cells, dict) for cells in data.values()):
        return []
    indices = dict.fromkeys(index for cells in data.values() for index in cells)
    rows = [{column: cells.get(index) for column, cells in data.items()} for index in indices]
    if all(map(str.isdecimal, indices)):
        return rows
    field = "image" if all(map(is_image_name, indices)) and not columns.column_for("image", data) else "index"
    return [{field: index} | row for index, row in zip(indices, rows, strict=True)]
