"""Neural networks, the format that came before ML Programs."""
