"""Finding items: the search language, and the indexes that answer it."""
