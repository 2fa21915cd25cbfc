"""The study folder: schemas, atomic writes, the manifest and SQL."""
