"""Make and check a model that cannot see some attributes."""
