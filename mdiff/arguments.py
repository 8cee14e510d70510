"""The command line, parsed. Nothing heavy is imported here, so `--help` is instant."""

import argparse
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from mdiff import __version__
from mdiff.errors import MdiffError
from mdiff.readers.formats import TITLES
from mdiff.request import Request
from mdiff.running.options import RunOptions

ORT_LEVELS = ("basic", "extended", "all")

_NO_FILE = ("/dev/null", os.devnull)  # how git names the missing side of an added or deleted file
_GIT_BLOB = re.compile(r"[/\\]git-blob-\w{6}[/\\]")  # the temporary folder in which git hands over a revision
_GIT_HASH_AND_MODE = re.compile(r"([0-9a-f]{40,64}|\.) ([0-7]{6}|\.)")

_DESCRIPTION = f"""\
Line up ML model graphs layer by layer, and show what differs and whether it matters.
Reads {TITLES}."""

_EPILOG = """\
examples:
  mdiff model.onnx                                 browse one model
  mdiff model.onnx model.mlpackage                 browse what a conversion did
  mdiff a.onnx b.tflite --print --filter op:conv   report on the convolutions
  mdiff a.onnx b.onnx --fail-on unknown,hazard     a check for CI
  mdiff a.onnx b.mlpackage --run                   find where the numbers part
  mdiff a.onnx int8.onnx --inputs data/ --blame    which layers cost the accuracy
  mdiff a.onnx cuda=c.onnx npu=n.csv --summary     one block for each target
  mdiff a.onnx 1.mlpackage 2.mlpackage --parts     a model against its chunks
  mdiff a.onnx --ort basic,extended                what ONNX Runtime makes of it

exit status, without the browser:
  0 no difference   1 a difference   2 trouble
  3 no difference found, but something could not be compared"""


class Arguments(argparse.Namespace):
    models: list[str]
    form: str | None  # "text", "markdown", "summary" or "textconv"
    json: str | None
    color: str
    filter: str
    theme: str | None
    fail_on: str | None
    accept: str | None
    lineage: str | None
    ort: list[str]
    provider: str | None
    weights: bool
    parts: bool
    mean: list[float] | None
    std: list[float] | None
    run: bool
    inputs: list[str]
    shape: list[tuple[str, int | list[int]]]
    expect: list[str]
    dump: str | None
    blame: bool
    atol: float | None
    rtol: float | None
    git_paths: Sequence[str] = ()  # each model's path in the repository, when git runs mdiff as its external diff
    unmerged: str = ""  # the path, when git has no two sides of it to give
    lone: str = ""  # "added" or "deleted", when the other side is no file

    def request(self) -> Request:
        if self.git_paths:
            labels, sources = list(self.git_paths), self.models
        else:
            pairs = [_split_label(model) for model in self.models]
            labels, sources = [label for label, _ in pairs], [path for _, path in pairs]
        run = self.options if self.runs and not self.lone else None
        request = Request(
            sources, labels, self.lineage, self.weights, self.accept, self.ort, self.provider or "cpu", run
        )
        return replace(request, parts=self.parts, mean=self.mean, std=self.std)

    @property
    def options(self) -> RunOptions:
        return RunOptions(self.inputs, dict(self.shape), self.expect, self.atol, self.rtol, self.dump, self.blame)

    @property
    def runs(self) -> bool:
        """Each option of a run asks for one."""
        return self.run or self.options != RunOptions([], {}, [])


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MdiffError(f"{message}; see mdiff --help")


def parse(argv: Sequence[str]) -> Arguments:
    options, from_git = _split_git_call(list(argv))
    parser = _parser()
    arguments = parser.parse_intermixed_args(_attach_queries(options), Arguments())
    if arguments.json == "/dev/stdout":  # or a log that it is redirected to would be replaced
        arguments.json = "-"
    if from_git:
        arguments.git_paths = from_git[0], from_git[7 if len(from_git) == 9 else 0]
        arguments.models = [from_git[1], from_git[4]]
    elif len(arguments.models) == 1 and "GIT_DIFF_PATH_COUNTER" in os.environ:  # set for an external diff only
        (arguments.unmerged,) = arguments.models
        return arguments
    elif len(arguments.models) == 1 and arguments.form == "text" and _GIT_BLOB.search(arguments.models[0]):
        arguments.form = "textconv"
    if len(arguments.models) == 2 and (absent := [model in _NO_FILE for model in arguments.models]).count(True) == 1:
        arguments.lone = "added" if absent[0] else "deleted"
        del arguments.models[absent.index(True)]
    if problem := _contradiction(arguments):
        parser.error(problem)
    return arguments


def _parser() -> _Parser:
    parser = _Parser(
        prog="mdiff",
        usage="mdiff A [[LABEL=]B ...] [options]",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a new option must not break a script
    )
    parser.add_argument("models", nargs="*", metavar="A B ...", help="the base, and the targets to compare with it")
    parser.add_argument("--version", action="version", version=f"mdiff {__version__}")

    output = parser.add_argument_group("output (the browser on a terminal, and --print elsewhere)")
    forms = output.add_mutually_exclusive_group()
    for flag, form, about in (
        ("--print", "text", "a report as plain text"),
        ("--markdown", "markdown", "the same report, for a pull request"),
        ("--summary", "summary", "a short, stable block for each target"),
        ("--textconv", "textconv", "one model's listing, for git; a file that cannot be read is no error"),
    ):
        forms.add_argument(flag, dest="form", action="store_const", const=form, help=about)
    add = output.add_argument
    add("--json", metavar="PATH", help="write the export; - for standard output")
    add("--filter", metavar="QUERY", default="", help="only these rows, as in 'op:conv impact:behavior'")
    add("--color", choices=("auto", "always", "never"), default="auto", help="for --print")
    add("--theme", metavar="NAME", help="the browser's colours")

    add = parser.add_argument_group("comparing").add_argument
    add("--lineage", metavar="REPORT", help="use a converter's lineage report as evidence")
    add("--ort", metavar="LEVELS", type=_levels, default=[], help="add ONNX Runtime's basic,extended,all as targets")
    add("--provider", metavar="NAME", help="the execution provider for --ort (default: cpu)")
    add("--no-weights", dest="weights", action="store_false", help="compare structure and settings only")

    add = parser.add_argument_group("packaging (FILE::NAME picks one function or signature of a file)").add_argument
    add("--parts", action="store_true", help="the targets are consecutive parts of A: join them, and compare once")
    add("--mean", metavar="M[,M,M]", type=_numbers, help="A's image input is (pixels / 255 - mean) / std, in RGB")
    add("--std", metavar="S[,S,S]", type=_numbers, help="with --mean, to check what B does to pixels")

    add = parser.add_argument_group("running, on the CPU (each of these implies --run)").add_argument
    add("--run", action="store_true", help="run the models and compare their values row by row")
    about = "A's inputs: an .npz or .npy file, an image, or a folder of those; may be repeated (default: seeded ones)"
    add("--inputs", metavar="PATH", action="append", default=[], help=about)
    add("--blame", action="store_true", help="rank the layers by what they cost the outputs, and say which to keep")
    add("--dump", metavar="PATH", help="tensors that a device wrote for those inputs: find where it goes wrong")
    about = "a dynamic dimension, as in batch=4, or an input, as in ids=1x128; may be repeated"
    add("--shape", metavar="NAME=SIZE", type=_shape, action="append", default=[], help=about)
    about = "outputs saved from PyTorch or a device, for each sample, to compare each model with"
    add("--expect", metavar="PATH", action="append", default=[], help=about)
    add("--atol", metavar="X", type=_tolerance, help="the absolute error that an output may have")
    add("--rtol", metavar="X", type=_tolerance, help="the relative error that it may have on top")

    add = parser.add_argument_group("checking").add_argument
    add("--fail-on", metavar="IMPACT[,hazard]", help="status 1 only from layout, precision, unknown or behavior up")
    add("--accept", metavar="EXPORT.json", help="reviewed differences: shown, but they do not fail")
    return parser


def _contradiction(arguments: Arguments) -> str:
    if not arguments.models:
        return "name a model to browse, or two to compare"
    if arguments.form == "textconv" and len(arguments.models) > 1:
        return "--textconv lists one model"
    if arguments.json == "-" and arguments.form:
        return "--json - and a report cannot share standard output"
    if arguments.provider and not arguments.ort:
        return "--provider needs --ort"
    for option in ("json", "accept", "lineage", "inputs", "expect", "dump"):
        if "" in (paths if isinstance(paths := getattr(arguments, option), list) else [paths]):
            return f"--{option} needs a path"
    if arguments.runs and not arguments.weights:
        return "--run needs the weights, which --no-weights leaves unread"
    if arguments.options.contradiction:
        return arguments.options.contradiction
    if arguments.parts and len(arguments.models) < 2:
        return "--parts needs the whole model, and then its parts"
    alone = len(arguments.models) + len(arguments.ort) == 1 and not arguments.lone
    measured = arguments.expect or arguments.dump
    if alone and (arguments.accept or (arguments.fail_on is not None and not measured)):
        return "--fail-on and --accept need two models to compare"
    if alone and (arguments.mean or arguments.std) and not measured:
        return "--mean and --std need two models to compare"
    if alone and arguments.blame:
        return "--blame needs two models"
    if alone and arguments.runs and not measured:
        return "--run needs two models, or one and --expect or --dump"
    return ""


def _levels(text: str) -> list[str]:
    levels = list(dict.fromkeys(level.strip() for level in text.lower().split(",")))
    for level in levels:
        if level not in ORT_LEVELS:
            raise argparse.ArgumentTypeError(f"'{level}' is not one of {', '.join(ORT_LEVELS)}")
    return levels


def _shape(text: str) -> tuple[str, int | list[int]]:
    name, _, size = text.rpartition("=")
    if not name or not re.fullmatch(r"[0-9]{1,9}([x,][0-9]{1,9})*", size):
        raise argparse.ArgumentTypeError(f"'{text}' is not like batch=4 or ids=1x128")
    sizes = [int(part) for part in re.split("[x,]", size)]
    return name, sizes if len(sizes) > 1 else sizes[0]


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not like 0.5 or 0.485,0.456,0.406") from None


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from zero up")


def _split_label(argument: str) -> tuple[str, str]:
    """A file that is really named like "lr=0.1/model.onnx" has no label."""
    label, _, path = argument.partition("=")
    if not path or any(map(os.path.lexists, (argument, argument.rpartition("::")[0]))) or Path(label).name != label:
        return "", argument
    return label, os.path.expanduser(path)  # noqa: PTH111 - Path's own raises on an unknown user


def _attach_queries(argv: list[str]) -> list[str]:
    """A negated query such as -op:conv, or a list that starts with a negative number, would be taken for an option."""
    words = iter(argv)
    return [f"{word}={next(words, '')}" if word in ("--filter", "--mean") else word for word in words]


def _split_git_call(argv: list[str]) -> tuple[list[str], list[str]]:
    """Git appends the path, then file, hash and mode for each side, and for a rename the new path and a header."""
    for count in (7, 9):
        tail = argv[-count:]
        if len(tail) == count and all(_GIT_HASH_AND_MODE.fullmatch(f"{tail[i]} {tail[i + 1]}") for i in (2, 5)):
            return argv[:-count], tail
    return argv, []
