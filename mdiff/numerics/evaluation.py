"""Runs part of a program on demand, and lets go of each tensor after its last use."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdiff.graph import Array, Inline, Node, Op, Tensor, dtypes
from mdiff.graph.builder import MADE_UP
from mdiff.graph.dtypes import widened
from mdiff.graph.model import NOTHING
from mdiff.numerics import quantised
from mdiff.numerics.clipping import clipping
from mdiff.numerics.error_model import is_mask
from mdiff.numerics.program import NARROW, SINGLE, Cone, Instruction, Program
from mdiff.numerics.rounding import Exact
from mdiff.ops.evaluate import apply
from mdiff.ops.runtime import CannotRun
from mdiff.ops.sessions import Data, run_op
from mdiff.results.hazards import Hazard, Risk
from mdiff.results.run import Clipping

_NO_CODES = dtypes.NOT_REAL | {"bool"}
_CODES = ("int4", "uint4", "int8", "uint8", "int16", "uint16")
_SLOW_IN_NUMPY, _BULKY = ("Erf", "Gelu"), 1 << 16  # from so many values, ONNX Runtime is worth its session
_FAR_BELOW_HALF = -1e6  # no activation gets there, so it was a mask before it overflowed


class Held(NamedTuple):
    data: Data
    dtype: str  # as the model stores it, which may be narrower than the array's


class Blocked(NamedTuple):
    """Stands for the results of an op that could not be run, and for all that follows from them."""

    node: Node
    reason: str


class Evaluation:
    def __init__(
        self,
        program: Program,
        cone: Cone,
        wanted: Iterable[str],
        given: Mapping[str, Data | Blocked],
        rounding: Exact,
        tick: Callable[[], None] = lambda: None,
        stored_as: Mapping[str, str] = NOTHING,
    ) -> None:
        """Each name can be taken as often as it is among the `wanted`.

        A file need not state the types of the `given` tensors. `stored_as` has those that an earlier evaluation found.
        """
        self._program, self._rounding, self._tick = program, rounding, tick
        self._uses = Counter([*wanted, *(name for step in cone.instructions for name in step.reads)])
        self.overflows: dict[Node, str] = {}  # where a finite value did not fit its type
        self.events: dict[Node, Hazard] = {}  # where infinity or NaN begins; only with the model's own rounding
        self.clipped: dict[str, Clipping] = {}  # by the tensor that holds the codes; if the rounding asks for it
        self.blocks: list[Blocked] = []
        self._remainders: dict[str, Array] = {}
        self._known = {
            name: self._fed(name, values, stored_as.get(name) or program.dtypes.get(name))
            for name, values in given.items()
        }
        # The type of each given tensor, and of each result.
        self.stored_as = {name: found.dtype for name, found in self._known.items() if isinstance(found, Held)}

    @property
    def rounds(self) -> bool:
        """Whether any tensor that it was given or has computed from those is held in a narrow float, or as codes."""
        given = (dtype for name, dtype in self.stored_as.items() if name in self._program.varying)
        return any(dtype in NARROW or dtype in _CODES for dtype in given)

    def take(self, name: str) -> Data | Blocked:
        if name not in self._known:
            for step in self._program.cone([name], self._known).instructions:
                self._tick()
                results = self._run(step)
                self._known |= {
                    name: result
                    for name, result in zip(step.op.outputs, results)
                    if self._uses[name] and name not in self._known
                }
        found = self._read(name, _NO_NODE)
        return found.data if isinstance(found, Held) else found

    def _read(self, name: str, reader: Node) -> Held | Blocked:
        self._uses[name] -= 1
        if name in self._known:
            return self._known[name] if self._uses[name] else self._known.pop(name)
        tensor = self._program.constant(name)
        if tensor.absent:
            return self._block(reader, f"its weights are not there: {tensor.absent}")
        return Held(self._rounding.constant(tensor), tensor.dtype)

    def _fed(self, name: str, values: Data | Blocked, stated: str | None) -> Held | Blocked:
        """Values from outside, in the tensor's own type."""
        if not isinstance(values, np.ndarray):
            return values if isinstance(values, Blocked) else Held(values, "")
        dtype = stated or Inline(values).dtype
        if dtype in dtypes.FLOATS:
            return Held(
                self._rounding.store(values.astype(SINGLE if dtype in NARROW else dtype, copy=False), dtype), dtype
            )
        if dtype in _CODES and values.dtype.kind == "f":
            if self._rounding.notes_clipping and (encoding := self._program.encoding(name)):
                self._note_clipping(name, values, dtype, np.asarray(encoding.scale), np.asarray(encoding.zero_point))
            return Held(np.asarray(self._rounding.quantise(values.astype(SINGLE), dtype)), dtype)
        return Held(values.astype(dtypes.holder(dtype), copy=False), dtype)

    def _block(self, node: Node, reason: str) -> Blocked:
        self.blocks.append(Blocked(node, reason))
        return self.blocks[-1]

    def _run(self, step: Instruction) -> Sequence[Held | Blocked]:
        op = step.op
        table = self._program.graph.constants.get(op.inputs[0]) if op.kind == "Gather" else None
        if table and table.dtype == table.storage and not table.absent and op.inputs[0] not in self._known:
            return self._look_up(step, table)
        found = [self._read(name, step.node) if name else _OMITTED for name in (*op.inputs, *step.captured)]
        operands = [operand for operand in found if isinstance(operand, Held)]
        if len(operands) < len(found):
            return [next(operand for operand in found if isinstance(operand, Blocked))] * len(op.outputs)
        try:
            results = self._compute(step, operands)
        except (CannotRun, ValueError, IndexError) as error:  # the last two are NumPy's, for operands that do not fit
            return [self._block(step.node, str(error))] * len(op.outputs)
        return [self._keep(step, name, result, operands) for name, result in zip(op.outputs, results)]

    def _look_up(self, step: Instruction, table: Tensor) -> Sequence[Held | Blocked]:
        """Only the rows that are asked for are widened or perturbed."""
        name, indices = step.op.outputs[0], self._read(step.op.inputs[1], step.node)
        if isinstance(indices, Blocked):
            return [indices]
        try:
            [rows] = apply(step.op, [table.array(), indices.data])
        except CannotRun as error:
            return [self._block(step.node, str(error))]
        values = self._rounding.constant(Inline(rows, table.dtype))
        readers = self._program.readers.get(name, ()) if self._rounding.moves_constants else ()
        if table.dtype in _CODES and any(reader.op.kind == "DequantizeLinear" for reader in readers):
            values = self._rounding.codes(values)  # a row may end with the codes
        return [self._keep(step, name, Held(values, table.dtype), [Held(rows, table.dtype)])]

    def _compute(self, step: Instruction, operands: list[Held]) -> list[Held]:
        op, arrays = step.op, [operand.data for operand in operands]
        if op.kind == "Cast" and not op.attrs["to"]:
            raise CannotRun("it casts to no type")
        if op.kind in quantised.KINDS:
            if _NO_CODES & {dtypes.BY_CODE[op.attrs.get("output_dtype", 0)], *(operand.dtype for operand in operands)}:
                raise CannotRun("it quantises with a type that holds no real numbers")
            recode = partial(self._recode, rounding := self._rounding.at(step), op, *operands)
            lasting = op.kind == "DequantizeLinear" and not rounding.moves_constants
            return self._with_remainder(op, operands, self._program.dequantised(op, recode) if lasting else recode())
        typing = operands[1:] if op.kind == "CastLike" else operands
        floats = [stored for data, stored in typing if isinstance(data, np.ndarray) and data.dtype.kind == "f"]
        dtype = floats[0] if floats else SINGLE
        attrs = self._rounding.settings(op.attrs)
        if op.kind == "Cast" and (dtype := dtypes.BY_CODE[attrs["to"]]) in NARROW:
            attrs = {**attrs, "to": dtypes.CODES[SINGLE]}
        if dtype in _CODES or (floats and op.kind == "Add"):  # codes or their sums, of which some are held as floats
            whole = "int32" if op.kind == "Add" and dtype not in _CODES else dtype
            arrays = [data.astype(SINGLE) if stored == whole else data for data, stored in operands]
        if op.bodies:  # these state their types, so they get their operands as stored
            arrays = [data.astype(stored) if stored == "float16" else data for data, stored in operands]
        op = op if attrs is op.attrs else replace(op, attrs=attrs)
        bulky = op.kind in _SLOW_IN_NUMPY and arrays[0].size >= _BULKY and arrays[0].dtype == np.float32
        return [_held(result, dtype) for result in (run_op if bulky else apply)(op, arrays, step.captured)]

    def _with_remainder(self, op: Op, operands: list[Held], results: list[Held]) -> list[Held]:
        """Where a mask has set the step, even unrounded codes are too coarse for other values. These go beside them."""
        (values, dtype), *_ = results
        if op.kind == "DequantizeLinear" and op.inputs[0] in self._remainders:
            return [Held(values + self._remainders[op.inputs[0]], dtype)]
        unrounded = op.kind == "QuantizeLinear" and dtype in _CODES and values.dtype.kind == "f"
        if unrounded and is_mask(-operands[1].data).all():
            x, decoded = (
                operands[0].data,
                self._recode(Exact(), replace(op, kind="DequantizeLinear"), results[0], *operands[1:]),
            )
            self._remainders[op.outputs[0]] = np.where(is_mask(x) | (decoded[0].data != 0), 0, x)
        return results

    def _keep(self, step: Instruction, name: str, result: Held, operands: list[Held]) -> Held:
        """A node computes in single precision, and its results are stored in their own type."""
        values, dtype = result
        if dtype in dtypes.FLOATS:
            stated = self._program.dtypes.get(name, "")
            dtype = stated if stated in dtypes.FLOATS else dtype
            if name in step.node.outputs or step.op.kind == "Cast":
                values = self._rounding.at(step).store(values, dtype)
            if self._rounding.is_watched and not np.isfinite(values).all():
                self._note_non_finite(step, result.data, Held(values, dtype), operands)
        self.stored_as[name] = dtype
        return Held(self._rounding.result(name, values), dtype)

    def _note_non_finite(self, step: Instruction, computed: Array, stored: Held, operands: list[Held]) -> None:
        """Minus infinity is how masks are made, so that alone is no news."""
        before = [operand.data for operand in operands if operand.dtype in dtypes.FLOATS]
        masking = step.op.kind == "Add" and any(is_mask(values).any() for values in before)
        lost = np.isfinite(computed) & ~np.isfinite(stored.data) & (computed > (0 if masking else _FAR_BELOW_HALF))
        if lost.any():
            text = f"{stored.dtype} overflows: {lost.sum():,} of the values reach up to {abs(computed[lost]).max():.3g}"
            self.overflows.setdefault(step.node, text)
            self.events.setdefault(step.node, Hazard(text, Risk.OVERFLOW))
        elif np.isnan(stored.data).any() and not any(np.isnan(values).any() for values in before):
            self.events.setdefault(step.node, Hazard("NaN begins", Risk.NAN))
        elif np.isposinf(stored.data).any() and all(np.isfinite(values).all() for values in before):
            self.events.setdefault(step.node, Hazard("infinity begins", Risk.INFINITY))

    def _recode(
        self, rounding: Exact, op: Op, x: Held, scale: Held | None = None, zero: Held | None = None
    ) -> list[Held]:
        if op.kind == "DynamicQuantizeLinear":
            step, offset = quantised.run_time_encoding(x.data)
            codes = rounding.quantise(x.data / step + offset, "uint8", offset)
            return [Held(np.asarray(codes), "uint8"), Held(step, SINGLE), Held(offset, "uint8")]
        settings = (
            given.data if given and given.dtype else np.asarray(usual) for given, usual in ((scale, 1), (zero, 0))
        )
        values, step, offset = quantised.aligned(x.data, *settings, attrs=op.attrs)
        stated = dtypes.BY_CODE[op.attrs["output_dtype"]]
        if op.kind == "QuantizeLinear":
            dtype = stated or (zero and zero.dtype) or "uint8"
            codes = np.asarray(values / step + offset)
            if rounding.notes_clipping and op.inputs[0] in self._program.varying:
                self._note_clipping(op.outputs[0], codes, dtype, step, offset, op.inputs[0])
            return [Held(np.asarray(rounding.quantise(codes, dtype, offset)).reshape(x.data.shape), dtype)]
        real = rounding.codes(values)
        out = (
            np.empty_like(real) if real is values else np.asarray(real)
        )  # the rest is in place, since weights are large
        real = np.multiply(np.subtract(real, offset, out=out) if offset.any() else real, step, out=out)
        return [Held(real.reshape(x.data.shape), stated or (scale and scale.dtype) or SINGLE)]

    def _note_clipping(
        self, name: str, codes: Array, dtype: str, step: Array, zero: Array, real: str = MADE_UP
    ) -> None:
        if found := clipping(name if real.startswith(MADE_UP) else real, codes, dtype, step, zero):
            self.clipped[name] = found


def _held(result: Data, dtype: str) -> Held:
    """`dtype` is what a result in single precision stands for."""
    if not isinstance(result, np.ndarray):
        return Held(result, "")
    return Held(widened(result), dtype if result.dtype == np.float32 else Inline(result).dtype)


_OMITTED = Held(None, "")
_NO_NODE = Node("", "constant", (), (), {})
