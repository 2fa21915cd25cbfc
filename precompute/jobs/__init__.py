"""One file a job: read inputs, call the core, return tables."""
