"""One file a job. The Python API, the commands and the tabs all call these."""
