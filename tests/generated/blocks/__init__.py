"""Building blocks, each with its faithful rewrites (forms) and its edits (settings). Any form takes any edit.

Importing their modules fills the table.
"""

from tests.generated.blocks import control, integers, layers, modules, pointwise, quantised, spatial  # noqa: F401
from tests.generated.blocks.table import BLOCKS

__all__ = ["BLOCKS"]
