"""Effect sizes, ranking curves, intervals and verdicts."""
