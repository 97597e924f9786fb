"""The workspace: tables, migrations, image store, work queue and queries. Runs no model."""
