"""A diff of ML model graphs, across formats."""

from mdiff.errors import MdiffError

__version__ = "0.1.0"

__all__ = ["MdiffError", "__version__"]
