"""Which translation an operator gets."""

from collections.abc import Sequence

from mdiff.graph import dtypes
from mdiff.readers.tflite import (
    arithmetic,
    control,
    custom,
    movement,
    recurrent,
    spatial,
    spectral,
    stablehlo,
    variables,
)
from mdiff.readers.tflite.call import Call, Translation
from mdiff.readers.tflite.composite import composite
from mdiff.readers.tflite.integer import is_real

# These take and give real numbers, and quantisation is put around them.
ON_NUMBERS = arithmetic.TRANSLATIONS | movement.TRANSLATIONS | recurrent.TRANSLATIONS | spatial.TRANSLATIONS
ON_NUMBERS |= stablehlo.TRANSLATIONS
# These take and give tensors as they are stored.
ON_CODES: dict[str, Translation] = control.TRANSLATIONS | variables.TRANSLATIONS
ON_CODES |= {"CAST": lambda c: c.cast(c.names[0], c.results[0].dtype), "STABLEHLO_COMPOSITE": composite}


def translate(call: Call) -> Sequence[str]:
    """Emit what an operator means, and return its outputs. Raises `Untranslatable`."""
    op = call.operator.op
    if call.operator.custom:
        table = custom.TRANSLATIONS
    elif any(slot and slot.dtype in dtypes.COMPLEX_PARTS for slot in (*call.operands, *call.results)):
        table = spectral.TRANSLATIONS
    elif op in ON_CODES:
        table, call.coded = ON_CODES, True
    else:
        table = ON_NUMBERS if is_real(op, call.operands) else {}
    return call.run(table.get(op), len(call.results))
