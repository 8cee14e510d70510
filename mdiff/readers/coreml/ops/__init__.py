"""What each MIL op means. The layers of the older neural networks are translated by way of these too."""

from mdiff.readers.coreml.call import Translation
from mdiff.readers.coreml.ops import elementwise, indexing, layers, movement, recurrent, reductions, spatial
from mdiff.readers.coreml.ops.defaults import DEFAULTS

TRANSLATIONS: dict[str, Translation] = {
    kind: translation
    for module in (elementwise, indexing, layers, movement, recurrent, reductions, spatial)
    for kind, translation in module.TRANSLATIONS.items()
}

__all__ = ["DEFAULTS", "TRANSLATIONS"]
