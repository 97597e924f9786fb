import random

from sqlalchemy import select

from redmark.storage import archiving, runs, standing, tables
from redmark.storage.annotating import review
from redmark.storage.selection import Matching
from tests.support.data import fill, items, predicted, said


def test_the_quick_refreshes_leave_what_a_full_one_would(any_workspace):
    workspace, draw = any_workspace, random.Random(0)
    kinds, outcomes = ("answer", "answer", "skip", "review", "returned"), ("ok", "ok", "unparsed", "failed")
    rows = [
        {
            "annotations": [
                said(draw.random() < 0.5, annotator=draw.choice("abc"), kind=draw.choice(kinds))
                for _ in range(draw.randrange(4))
            ],
            "predictions": [
                predicted(True, run=run, status=draw.choice(outcomes), p_false=draw.choice((None, draw.random())))
                for run in draw.sample("xyz", draw.randrange(4))
            ],
        }
        for _ in range(120)
    ]
    fill(workspace, rows)
    every = select(tables.items.c.pk)
    review.send_to_queue(workspace, Matching(keys=[item.pk for item in items(workspace).values() if item.pk % 5 == 0]))
    archiving.archive(workspace, range(1, 121, 7), archived=True)
    for change in (
        lambda: workspace.configure(overlap=3),
        lambda: workspace.configure(overlap=2),
        lambda: workspace.configure(shown_run="y"),
        lambda: runs.archive_run(workspace, "y", True),
        lambda: runs.archive_run(workspace, "y", False),
    ):
        before = items(workspace)
        change()
        quick = items(workspace), workspace.tallies()
        standing.refresh_all(workspace.database, every)
        assert quick == (items(workspace), workspace.tallies())
        assert quick[0] != before
