"""The normalized graph: what each file says, and beside it what that means in one vocabulary."""

from mdiff.graph.builder import Builder, Untranslatable
from mdiff.graph.lineage import Event, Lineage, Record
from mdiff.graph.model import PORTABLE, Backend, Dim, Encoding, Graph, Model, Node, Op, Port, Source, Value
from mdiff.graph.shapes import UNKNOWN_SHAPE, Shape, Unknown, size_of
from mdiff.graph.tensor import UNBOUNDED, Absent, Array, Decoded, Inline, Packed, Stored, Tensor
from mdiff.graph.vocabulary import UNSTATED

__all__ = [
    "PORTABLE",
    "UNBOUNDED",
    "UNKNOWN_SHAPE",
    "UNSTATED",
    "Absent",
    "Array",
    "Backend",
    "Builder",
    "Decoded",
    "Dim",
    "Encoding",
    "Event",
    "Graph",
    "Inline",
    "Lineage",
    "Model",
    "Node",
    "Op",
    "Packed",
    "Port",
    "Record",
    "Shape",
    "Source",
    "Stored",
    "Tensor",
    "Unknown",
    "Untranslatable",
    "Value",
    "size_of",
]
