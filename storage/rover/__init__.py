"""ROVER in the workspace: its tasks, outputs and grades, and its files."""
