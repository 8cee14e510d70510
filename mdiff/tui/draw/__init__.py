"""The state as lines of styled text. Nothing here imports Textual."""
