"""A file in, a model out. Only this package knows a format."""
