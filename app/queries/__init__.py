"""All the dashboard's SQL."""
