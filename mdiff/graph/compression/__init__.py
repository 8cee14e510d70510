"""Compressed weights. Each form can be sampled and cut into parts without being decoded whole, and may hold another."""

from mdiff.graph.compression.blocks import Blockwise, Compressed, reshaped, stored_error
from mdiff.graph.compression.codes import Codes
from mdiff.graph.compression.palettes import Palette, palette, scaled
from mdiff.graph.compression.rows import by_rows
from mdiff.graph.compression.sparse import Kept, Pruned, Scattered
from mdiff.graph.compression.tables import NF4, coded

__all__ = [
    "NF4",
    "Blockwise",
    "Codes",
    "Compressed",
    "Kept",
    "Palette",
    "Pruned",
    "Scattered",
    "by_rows",
    "coded",
    "palette",
    "reshaped",
    "scaled",
    "stored_error",
]
