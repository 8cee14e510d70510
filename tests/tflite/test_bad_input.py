import pytest

from mdiff.errors import MdiffError
from mdiff.readers import read
from tests import FIXTURES
from tests.tflite.models import Flatbuffer, Subgraph

RESNET = FIXTURES / "resnet/float32.tflite"


def dangling(main):
    main.op("NEG", [main.tensor((1,))], [main.output((1,))])


def cycle(main):
    first, second = main.tensor((1,)), main.output((1,))
    main.op("NEG", [second], [first])
    main.op("NEG", [first], [second])


def no_such_tensor(main):
    main.op("NEG", [99], [main.output((1,))])


def absurd_constant(main):
    main.op("NEG", [main.tensor((2**30, 2**30), buffer=main.model.buffer(b"1234"))], [main.output((1,))])


def calls_itself(main):
    main.op("WHILE", [main.input((1,))], [main.output((1,))], "While")


def no_such_subgraph(main):
    main.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=7)


def doubling_calls(main):
    for _ in range(25):
        for _ in range(2):
            main.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=main.index + 1)
        main = Subgraph(main.model)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (dangling, "dangling"),
        (cycle, "cycle"),
        (no_such_tensor, "corrupt"),
        (absurd_constant, "past the limit"),
        (calls_itself, "call themselves"),
        (no_such_subgraph, "no subgraph 7"),
        (doubling_calls, "more than 1000 places"),
    ],
)
def test_an_unsound_model_gets_one_line(tmp_path, build, cause):
    model = Flatbuffer()
    build(model.main)
    with pytest.raises(MdiffError, match=f"^.*model.tflite: .*{cause}.*$"):
        read(model.save(tmp_path))


@pytest.mark.parametrize("length", [8, 100, 20_000])
def test_a_cut_off_file(tmp_path, length):
    (tmp_path / "cut.tflite").write_bytes(RESNET.read_bytes()[:length])
    with pytest.raises(MdiffError, match="cut short"):
        read(tmp_path / "cut.tflite")


def test_a_short_buffer_marks_one_constant(tmp_path):
    model = Flatbuffer()
    model.main.op("NEG", [model.main.tensor((9,), buffer=model.buffer(b"1234"), name="w")], [model.main.output((9,))])
    assert "too short" in read(model.save(tmp_path)).main.constants["w"].absent
