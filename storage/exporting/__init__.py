"""From items to a folder of files."""
