from tests.cli.conftest import folder, mdiff

__all__ = ["folder", "mdiff"]
