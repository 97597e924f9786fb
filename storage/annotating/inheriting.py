"""Work done before there were accounts goes to the first admin, who is the same person."""

from sqlalchemy import Connection, delete, select, update

from redmark.storage import chores
from redmark.storage.records import LOCAL_NAME
from redmark.storage.tables import annotations, drafts, handouts, loops, rover_grades, stamps


def inherit(connection: Connection, heir: str) -> None:
    """Finish the chores afterwards."""
    if heir == LOCAL_NAME:
        return
    for column in (drafts.c.annotator, handouts.c.annotator, stamps.c.line):
        table = column.table
        other = table.alias()
        local_items = select(other.c.item_pk).where(other.c[column.name] == LOCAL_NAME)
        connection.execute(delete(table).where(column == heir, table.c.item_pk.in_(local_items)))
        connection.execute(update(table).where(column == LOCAL_NAME).values({column: heir}))
    connection.execute(update(loops).where(loops.c.owner == LOCAL_NAME).values(owner=heir))
    by_people = (rover_grades.c.by_person, rover_grades.c.grader == heir)
    if not connection.execute(select(rover_grades).where(*by_people).limit(1)).first():
        local_grades = (rover_grades.c.by_person, rover_grades.c.grader == LOCAL_NAME)
        connection.execute(update(rover_grades).where(*local_grades).values(grader=heir))

    # Those with no save of this studio's behind them were imported, and are some other studio's "local".
    saved = annotations.alias()
    worked_on = select(saved.c.item_pk).where(saved.c.annotator == LOCAL_NAME, saved.c.save_id.is_not(None))
    for column in (annotations.c.reviewer, annotations.c.annotator):
        own = (column == LOCAL_NAME, annotations.c.item_pk.in_(worked_on))
        renamed = connection.execute(update(annotations).where(*own).values({column: heir})).rowcount
    if renamed:
        chores.add(connection, "desk_work")
