"""Which module each node came from. A program keeps that only in its weights' names, with `_` for every separator."""

import re

from mdiff.graph import Graph

_WEIGHT = re.compile(r"(?:p_)?(\w+)_(?:weight|bias)(?:_|$)")  # torch.export puts p_ before a parameter
_INDEX = re.compile(r"_(\d+)(?:_|$)")
_BLOCK = re.compile(r".*?\.\d+")


def set_scopes(graph: Graph) -> None:
    """A node without weights is put in the numbered block, such as "layers.2", of the latest node that it reads."""
    blocks: dict[str, tuple[int, str]] = {}
    for position, node in enumerate(graph.nodes):
        is_weight = node.op.startswith("constexpr_")
        weights = node.outputs if is_weight else [name for name in node.inputs if name not in blocks]
        if named := next(filter(None, map(_WEIGHT.match, weights)), None):
            node.scope = _INDEX.sub(r".\1/", named[1]).rstrip("/")
        else:
            node.scope = max((blocks[name] for name in node.inputs if name in blocks), default=(0, ""))[1]
        if not is_weight:
            block = _BLOCK.match(node.scope)
            blocks |= dict.fromkeys(node.outputs, (position, block[0] if block else ""))
