"""Mathematics on arrays: no files, no downloads, no pages."""
