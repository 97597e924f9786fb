"""The Python API: how long `import redmark` takes, and `score` against `redmark verify` on the same items.

python -m benchmarks.api ITEMS.jsonl         the default models, on your own items
python -m benchmarks.api endpoint            a loopback server that takes 0.4 s, on 1024² PNGs

Each side is a new process, timed whole, so both pay for loading their models.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import command, delayed_endpoint, make_images, report, timed, write_records
from tests.support import servers

_SCORE = """
import json, pathlib, sys, redmark
items = pathlib.Path(sys.argv[1])
rows = [json.loads(line) for line in items.read_text().splitlines()]
images = [items.parent / row["image"] for row in rows]
scores = redmark.score(images, [row["prompt"] for row in rows], verifier=sys.argv[2])
assert all(0 <= score <= 1 for score in scores)
"""


def python(script, *arguments):
    with timed() as watch:
        command = [sys.executable, "-c", script, *map(str, arguments)]
        subprocess.run(command, env=servers.environment(), check=True, stderr=subprocess.DEVNULL)
    return watch.seconds


def compare(items, verifier, scratch):
    count = len(items.read_text().splitlines())
    command("import", items, "-w", scratch / "workspace")
    theirs, _ = command("verify", "--run", "timed", "--verifier", verifier, "-w", scratch / "workspace")
    ours = python(_SCORE, items, verifier)
    report("score", verifier=verifier, items=count, per_second=count / ours, verify=count / theirs, ratio=theirs / ours)


if __name__ == "__main__":
    report("import", seconds=median(python("import redmark") for _ in range(9)), python=python("pass"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if sys.argv[1] == "endpoint":
            make_images(scratch / "images")
            with delayed_endpoint(0.4, '{"answer": true, "errors": []}'):
                compare(write_records(scratch / "items.jsonl", 800), "openai:qwen3-vl", scratch)
        else:
            compare(Path(sys.argv[1]), "checklist", scratch)
