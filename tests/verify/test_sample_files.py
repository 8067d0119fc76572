"""Files of samples and labels, as people save them."""

import numpy as np
import pytest

import mcuplan
from mcuplan.formats.samples import SampleFile, read_labels
from mcuplan.ir.graph import Quantization, Tensor

PICTURE = Tensor("picture", "float32", (1, 2, 2, 1))
X = np.array([[0.5, 1, -2, 3], [4, 5.25, 6, 7], [8, 9, 10, 0.125]])
Y = [2, 0, 1]


def read(source, tensor=PICTURE):
    file = SampleFile(source)
    samples = file.pick({0: tensor}, "input")
    values = np.concatenate([batch for (batch,) in samples.batches(2)])
    assert values.dtype == tensor.dtype and values.shape == (samples.count, *tensor.shape)
    return values.reshape(len(values), -1).tolist(), None if file.labels is None else file.labels.ravel().tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savez(path, X, Y),
        lambda path: np.savez_compressed(path, x_test=X.reshape(3, 2, 2), y_test=Y),
        lambda path: np.savez(path, x_train=X, y_train=Y),
        lambda path: np.savez(path, x_train=-X, y_train=Y[::-1], x_test=X, y_test=Y),
        lambda path: np.savez(path, X=np.asfortranarray(X), y=Y),
        lambda path: np.savez(path, x=X.astype(">f4"), labels=Y, names=np.array([{}, []], object), classes=["a"]),
    ],
)
def test_arrays_with_their_labels(tmp_path, save):
    save(tmp_path / "set.npz")
    assert read(tmp_path / "set.npz") == (X.tolist(), Y)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1,-2,3,2\n4,5.25,6,7,0\n8,9,10,.125,1\n",
        "2,0.5,1,-2,3\n0,4,5.25,6,7\n1,8,9,10,1.25e-1",
        "\ufeffx,y,Label,z,w\r\n0.5,1,2,-2,3\r\n4,5.25,0,6,7\r\n\r\n8,9,1,10,0.125\r\n,,,,\r\n",
        "My set\n\na;b;c;d;digit\n0,5;1;-2;3;2\n4;5,25;6;7;0\n8;9;10;0,125;1\n",
        "1.2.2024;0,5;1;-2;3;2\n2.2.2024;4;5,25;6;7;0\n3.2.2024;8;9;10;0,125;1\n",
        ",0,1,2,3,label\n0,0.5,1,-2,3,2\n1,4,5.25,6,7,0\n2,8,9,10,0.125,1\n",
        "file,a,b,c,d,class,label\na.wav,0.5,1,-2,3,bee,2\nb.wav,4,5.25,6,7,cat,0\nc.wav,8,9,10,0.125,ant,1\n",
        "0,1,2,3,4\n0.5,1,-2,3,2\n4,5.25,6,7,0\n8,9,10,0.125,1\n",
        '# a b c d class\n5.0e-01 1 -2 3 2.0\n4 "5.25" 6 7 0.0\n8 9 10 0.125 1.0\n',
    ],
)
def test_tables_with_a_column_of_labels(tmp_path, text):
    (tmp_path / "set.csv").write_bytes(text.encode())
    assert read(tmp_path / "set.csv") == (X.tolist(), Y)


def test_labels_in_a_file_of_their_own(tmp_path):
    (tmp_path / "y.csv").write_text("label\n2\n0\n1\n")
    assert read_labels(tmp_path / "y.csv").ravel().tolist() == Y


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2,3,4,0\n0,2,3,4,1\n", "not clear which holds the labels"),
        (b"1,2,3,4,cat\n", "line 1, column 5: 'cat' is not a number"),
        (b"a,b,c,d\n1,2,3,4\n1,,3,4\n", "line 3, column 2: '' is not a number"),
        (b"n/a,2,3,4,0\n1,2,3,4,1\n", "line 1, column 1: 'n/a' is not a number"),
        (b"0,1,2,3\n4,5,6,7\n", "may be a header or a sample"),
        (b"1,2,3,4\n1,2,3\n", "line 2 has 3 values, but line 1 has 4"),
        (b"a,b,c,label\n1,2,3,0\n", r"has shape \[1, 3\]"),
        (b"0,5;2;3;4\n1.200;2;3;4\n", "line 2: .1.200. has a point and .0,5. has a comma"),
        (b"a,b,c,d\n", "holds no row of numbers"),
        ("1,2,3,4\n".encode("utf-16"), "save it as CSV in UTF-8"),
    ],
)
def test_a_table_that_is_not_clear_is_refused(tmp_path, content, message):
    (tmp_path / "set.csv").write_bytes(content)
    with pytest.raises(mcuplan.UsageError, match=f"set.csv: .*{message}"):
        read(tmp_path / "set.csv")


@pytest.mark.parametrize("save", [np.savez_compressed, np.savez])
def test_a_damaged_archive_never_gives_other_values(tmp_path, save):
    save(path := tmp_path / "set.npz", X)
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [*flipped, *(whole[:length] for length in range(0, len(whole), 7))]:
        path.write_bytes(content)
        try:
            assert read(path) == (X.tolist(), None)
        except mcuplan.UsageError as error:
            assert str(error).startswith(str(path))


def test_integers_of_another_type_are_real_values():
    pixels = np.uint8([[0, 100, 200, 255]])
    assert read(pixels)[0] == [[0, 100, 200, 255]]
    assert read(pixels, Tensor("x", "int8", (4,), Quantization((1.0,), (-128,))))[0] == [[-128, -28, 72, 127]]
    assert read(np.float32(pixels), Tensor("tokens", "int16", (4,)))[0] == [[0, 100, 200, 255]]
    with pytest.raises(mcuplan.UsageError, match="values that int8 cannot hold"):
        read(pixels, Tensor("tokens", "int8", (4,)))
