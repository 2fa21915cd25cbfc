"""One module for each library's checkpoints."""
