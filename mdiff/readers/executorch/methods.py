"""A method's instructions into a graph. Its jumps become branches and loops again."""

from collections.abc import Sequence

from mdiff.errors import MdiffError
from mdiff.graph import Graph, Node, Op, Port, Value
from mdiff.readers.executorch import kernels
from mdiff.readers.executorch.delegates import Delegates
from mdiff.readers.executorch.free_axes import settle_input_shapes
from mdiff.readers.executorch.program import Program
from mdiff.readers.executorch.values import Values, stored_name
from mdiff.readers.kit.files import MAX_NESTING
from mdiff.readers.kit.flatbuffer import Table

_STACKS = "executorch_prim::et_copy_index"  # writes one iteration's result into its row


class Method:
    def __init__(self, program: Program, table: Table, delegates: Delegates) -> None:
        self._table, self._delegates, self._values = table, delegates, Values(program, table)
        self._calls: list[Table] = [entry["call"] for chain in table["chains"] for entry in chain["instructions"]]
        self._kernels = kernels.Kernels(self._values, table, self._calls)
        jumps = ((at, call["destination"]) for at, call in enumerate(self._calls) if call["type"] == "JumpFalseCall")
        self._loop_ends = {start: at for at, start in jumps if start <= at}

    def graph(self) -> Graph:
        values, inputs = self._values, self._table["inputs"]
        graph = values.builder.graph
        given = [index for index in inputs if values.stated(index).dtype]
        for index in given:
            values.write(index, name := values.declare(f"input{inputs.index(index)}", values.stated(index)))
            graph.inputs.append(Port(name, name, values.stated(index)))
        for index, table in enumerate(values.tables):  # buffers come before the inputs, and their views after
            is_buffer = index < min(inputs, default=0) or table.get("buffer") or stored_name(table)
            if is_buffer and values.extent(index) and not values.holder(index):
                values.add_state(index)
        self._run(values, range(len(self._calls)), 0)
        graph.outputs[:0] = [
            *(
                Port(f"output{at}", values.tensor(index), values.stated(index))
                for at, index in enumerate(self._table["outputs"])
                if values.table(index)["type"] != "Null"
            ),
            *values.updates(),
        ]
        graph.ordered = len(graph.inputs) == len(given)
        settle_input_shapes(graph, [tuple(values.table(index).get("sizes", ())) for index in given])
        return graph

    def _run(self, values: Values, span: range, depth: int) -> None:
        if depth > MAX_NESTING:
            raise MdiffError(f"its branches and loops nest more than {MAX_NESTING} levels deep")
        at = span.start
        while at < span.stop:
            if (end := self._loop_ends.get(at, -1)) in span:
                self._loop(values, range(at, end), depth + 1)
                at = end + 1
            elif self._calls[at]["type"] == "JumpFalseCall":
                at = self._branch(values, range(at, span.stop), depth + 1)
            else:
                self._step(values, at)
                at += 1

    def _step(self, values: Values, at: int) -> None:
        call = self._calls[at]
        match call["type"]:
            case "KernelCall":
                self._kernels.add(values, at)
            case "DelegateCall":
                self._delegates.add(values, self._table["delegates"][call["delegate"]], call["args"], at)
            case "MoveCall":
                values.write(call["target"], values.tensor(call["source"]))
            case "FreeCall":
                pass
            case other:
                raise MdiffError(f"it has an instruction of {other}, which is newer than mdiff")

    def _branch(self, values: Values, span: range, depth: int) -> int:
        """A jump over the first branch, which ends by jumping over the second. Returns where they meet."""
        jump = self._calls[span.start]
        middle = jump["destination"]
        leave = self._calls[middle - 1] if span.start + 1 < middle <= span.stop else {}
        if not middle <= (end := leave.get("destination", -1)) <= span.stop or values.argument(leave["condition"]):
            raise MdiffError("its jumps are neither a branch nor a loop")
        condition, first = values.tensor(jump["condition"]), range(span.start + 1, middle - 1)
        results = self._results(first)
        branches = {}
        for name, part in (("then", first), ("else", range(middle, end))):
            inner = values.inside(body := Graph(name))
            self._run(inner, part, depth)
            body.outputs = [_port(inner, inner.tensor(index)) for index in results]
            branches[f"{name}_branch"] = body
        _add(values, Op("If", [condition], (), branches), f"cond_{span.start}", results)
        return int(end)

    def _results(self, branch: range) -> list[int]:
        """The values that a branch ends by moving its results into, less those that it moves on from."""
        moves = []
        for at in reversed(branch):
            if self._calls[at]["type"] != "MoveCall":
                break
            moves.append(self._calls[at])
        inner = (call["destination"] for call in self._calls[branch.start : branch.stop] if "destination" in call)
        return [move["target"] for move in reversed(moves[: branch.stop - max(inner, default=0)])]

    def _loop(self, values: Values, span: range, depth: int) -> None:
        """The body of `map` or `scan`. It updates what it carries in place, and is repeated until a test holds."""
        calls = [(at, call["args"]) for at in span if (call := self._calls[at])["type"] == "KernelCall"]
        stacking = {at: args for at, args in calls if self._kernels.name(at) == _STACKS}
        carried = list({args[-1]: None for at, args in calls if at not in stacking and self._kernels.updates(at)})
        starts = [values.tensor(index) for index in carried]
        inner = values.inside(body := Graph("body"))
        fresh = inner.builder.fresh
        body.inputs = [Port("iteration", fresh(), Value("int64", ())), Port("condition", fresh(), Value("bool", ()))]
        for index, start in zip(carried, starts):
            inner.write(index, name := inner.declare(f"{start}.carried", values.stated(index)))
            body.inputs.append(_port(inner, name))
        rows, first = [], span.start
        for at, args in stacking.items():
            self._run(inner, range(first, at), depth)
            rows.append(inner.tensor(args[1]))
            first = at + 1
        self._run(inner, range(first, span.stop), depth)
        done, again = inner.tensor(self._calls[span.stop]["condition"]), inner.declare("again", Value("bool", ()))
        body.nodes.append(Node(again, "JumpFalseCall", [done], [again], {}, [Op("Not", [done], [again], {})]))
        body.outputs = [_port(inner, name) for name in (again, *map(inner.tensor, carried), *rows)]
        loop = Op("Loop", ["", values.builder.constant(True), *starts], (), {"body": body})
        _add(values, loop, f"loop_{span.start}", [*carried, *(args[0] for args in stacking.values())])


def _port(values: Values, name: str) -> Port:
    return Port(name, name, values.builder.value(name))


def _add(values: Values, op: Op, name: str, results: Sequence[int]) -> None:
    op.outputs = [values.declare(name, values.stated(index)) for index in results]
    node = Node(name, name.partition("_")[0], [*filter(None, op.inputs)], op.outputs, {}, [op])
    values.builder.graph.nodes.append(node)
    for index, output in zip(results, op.outputs):
        values.write(index, output)
