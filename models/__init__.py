"""Images, prompts and verdicts in, results out. Knows no database and no page."""
