"""Alembic's entry point. Database.migrate supplies the connection, already in a transaction."""

from alembic import context

from redmark.storage.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
