"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
import re
from collections import defaultdict

from tests.support.servers import ROOT


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_only_storage_opens_a_transaction():
    outside = [*sources("studio"), *(ROOT / "redmark").glob("*.py")]
    assert [
        path for path in outside if re.search(r"with [\w.]+\.(read|write)\(\)|\.database\.", path.read_text())
    ] == []


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for path in [*sources("models", "storage", "studio"), *(ROOT / "redmark").glob("*.py")]:
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path.relative_to(ROOT))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
