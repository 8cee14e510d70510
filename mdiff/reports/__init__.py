"""A Diff as JSON, text, Markdown or a summary."""
