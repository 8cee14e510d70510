"""What the browser shows and where the user is, as plain data. Nothing here imports Textual."""
