"""What workflows run on: the model host, long jobs and report templates."""
