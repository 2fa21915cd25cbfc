"""What features do inside the running model."""
