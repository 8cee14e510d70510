"""A file's outputs by its own runtime, with no translation in between. That happens in a child process."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdiff.graph import Array, Model, dtypes
from mdiff.graph.dtypes import widened
from mdiff.numerics.program import Program
from mdiff.numerics.rounding import Rounded
from mdiff.ops.runtime import CannotRun, session
from mdiff.ops.sessions import run_session
from mdiff.ops.worker import Worker, borrowed, time_limit
from mdiff.running import segments

_SURE_TO_END = 100  # times as long may a model without loops take: a small one can have much to compute


class Runtime(NamedTuple):
    title: str
    open: Callable[[str | bytes], Any]
    run: Callable[[Any, str, Mapping[str, Array], Sequence[str]], list[Any]]  # what was opened, graph, inputs, outputs
    skips: str = ""  # a storage type whose rounding it leaves out on a CPU


class Runtimes:
    """They open the files while mdiff compares them, and run them while it evaluates them row by row."""

    def __init__(self, thread: ThreadPoolExecutor, worker: Worker) -> None:
        self._thread, self._worker = thread, worker
        self.used = False

    def open(self, model: Model, program: Program) -> None:
        """If that fails, it will again when the model is run, and is reported then."""
        if runtime := self._of(model, program):
            self._thread.submit(self._call, runtime, model, time_limit(model.size, {}) * _SURE_TO_END, None)

    def start(self, model: Model, program: Program, feeds: Mapping[str, Array]) -> Future[dict[str, Array]] | None:
        runtime = self._of(model, program)
        return runtime and self._thread.submit(self._run, runtime, model, program, feeds)

    def _of(self, model: Model, program: Program) -> Runtime | None:
        """None where the result would mislead; each session would draw other random numbers, for one."""
        runtime = RUNTIMES.get(model.format)
        if not (runtime and model.runnable) or program.draws or runtime.skips in program.storages:
            return None
        self.used = True
        is_large = model.format == "onnx" and len(program.graph.nodes) > 2 * segments.NODES
        return runtime._replace(open=segments.Segments) if is_large else runtime

    def _run(self, runtime: Runtime, model: Model, program: Program, feeds: Mapping[str, Array]) -> dict[str, Array]:
        graph = program.graph
        inputs = {port.name: _typed(feeds[port.tensor], port.value.dtype) for port in graph.inputs}
        seconds = time_limit(model.size, inputs) * (1 if program.loops else _SURE_TO_END)
        results = self._call(runtime, model, seconds, (graph.name, inputs, [port.name for port in graph.outputs]))
        return {port.tensor: widened(y) for port, y in zip(graph.outputs, results) if isinstance(y, np.ndarray)}

    def _call(self, runtime: Runtime, model: Model, seconds: float, arguments: tuple[Any, ...] | None) -> list[Any]:
        return self._worker.call(seconds, _in_child, runtime, _handed_over(model.runnable or ""), arguments)


@contextmanager
def runtimes() -> Iterator[Runtimes]:
    with borrowed() as worker, ThreadPoolExecutor(1) as thread:
        try:
            yield (started := Runtimes(thread, worker))
        except BaseException:
            worker.dismiss()  # or else the thread would wait for it
            raise
        with suppress(CannotRun):
            if started.used:
                thread.submit(worker.call, time_limit(0, {}), _unload).result()


def _handed_over(source: str | bytes) -> str | bytes:
    """The runtimes take no path that is not Unicode."""
    odd = isinstance(source, str) and source != source.encode(errors="replace").decode()
    return Path(os.fsdecode(source)).read_bytes() if odd else source


@np.errstate(all="ignore")
def _typed(values: Array, dtype: str) -> Array:
    if dtype in dtypes.INTEGERS and values.dtype.kind == "f":
        return np.asarray(Rounded().quantise(values, dtype))
    return np.asarray(values, dtypes.holder(dtype), order="C")


# In the child


def _in_child(runtime: Runtime, model: str | bytes, arguments: tuple[Any, ...] | None) -> list[Any]:
    opened = _opened(runtime, model)
    return runtime.run(opened, *arguments) if arguments else []


@lru_cache(maxsize=2)  # the base, and one target after another
def _opened(runtime: Runtime, model: str | bytes) -> Any:
    return runtime.open(model)


def _unload() -> None:
    _opened.cache_clear()


def _session(model: str | bytes) -> Any:
    return session(model, arena=True)


def _on_onnx_runtime(opened: Any, _: str, inputs: Mapping[str, Array], __: Sequence[str]) -> list[Any]:
    return run_session(opened, inputs)


def _interpreter(model: str | bytes) -> Any:
    source = {"model_path" if isinstance(model, str) else "model_content": model}
    return import_module("ai_edge_litert.interpreter").Interpreter(**source, num_threads=1)


def _on_litert(interpreter: Any, signature: str, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Any]:
    if signature in interpreter.get_signature_list():
        runner = interpreter.get_signature_runner(signature)
        results = runner(**inputs)
        interpreter.reset_all_variables()
        return [results[name] for name in outputs]
    places = [details["index"] for details in interpreter.get_input_details()]
    for place, values in zip(places, inputs.values(), strict=True):
        interpreter.resize_tensor_input(place, values.shape)
    interpreter.allocate_tensors()
    interpreter.reset_all_variables()
    for place, values in zip(places, inputs.values()):
        interpreter.set_tensor(place, values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


RUNTIMES = {
    "onnx": Runtime("ONNX Runtime", _session, _on_onnx_runtime, "float16"),
    "tflite": Runtime("LiteRT", _interpreter, _on_litert),
}
