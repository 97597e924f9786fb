"""The ROVER workflows: run, judge, report, and the bridge to Annotate and Refine."""
