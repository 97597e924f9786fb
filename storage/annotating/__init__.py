"""People's work: the desk, its queue, review and the team's report."""
