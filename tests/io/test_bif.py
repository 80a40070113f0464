import gzip
import random

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorbn as tbn
from tensorbn import reading
from tests.support import BIF


@pytest.fixture
def read(tmp_path):
    def read(text, name="model.bif", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tbn.read(tmp_path / name, **options)

    return read


def test_rows_go_where_their_keys_say(garden):
    assert garden.variables == ("Rain", "Watering", "Grass")
    assert garden.states["Watering"] == ("None", "1", "2") and garden.parents["Grass"] == ("Watering", "Rain")
    assert_allclose(garden.cpts["Grass"].values[..., 0], [[0.8, 0], [0.9, 0.6], [0.99, 0.7]])


ROWS = BIF[BIF.index("  (None, TRUE)") : BIF.rindex("}")]
SPELLINGS = {
    "crlf": BIF.replace("\n", "\r\n"),
    "cr": BIF.replace("{\n", "{ // note\n").replace("\n", "\r"),
    "bom": "\ufeff" + BIF,
    "one line": BIF.replace("\n", " "),
    "no commas": BIF.replace(",", "").replace("|", ""),
    "quotes": BIF.replace("Rain", '"Rain"').replace("None", '"None"'),
    "capitals": BIF.replace("variable", "VARIABLE").replace("table", "Table"),
    "comments": BIF.replace("0.99,", "0.99, /* 0.5;\n } */"),
    "properties": BIF.replace("{\n", '{\n property "a; // b" = (1, 2);\n'),
    "addresses": BIF.replace("{\n", "{\n property at = {1, 2}; property see = http://example.org/a;\n"),
    "nested": BIF.replace("}", "", 1) + "}",
    "default": BIF.replace("(1, TRUE)", "default"),
    "table": BIF.replace(ROWS, "table .8 0 .9 .6 .99 .7  .2 1 .1 .4 1e-2 .3;"),
    "tables first": BIF[BIF.index("probability") :] + BIF[BIF.index("variable") : BIF.index("probability")],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings(spelling, read, garden):
    net = read(SPELLINGS[spelling])
    assert net.states == garden.states and net.parents == garden.parents
    for name in net.variables:
        assert_array_equal(net.cpts[name].values, garden.cpts[name].values)


def test_the_format_comes_from_the_extension_or_the_argument(read, garden):
    assert (
        read(gzip.compress(BIF.encode()), "A.BIF.GZ").states
        == read(BIF, "a.txt", format="bif").states
        == garden.states
    )
    with pytest.raises(tbn.FormatError, match="format="):
        read(BIF, "a.txt")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.6, 0.4", "0.6, 0.5", "line 24: Grass: .* sums to 1.1"),
        ("0.6, 0.4", "0.6", "line 24: Grass needs 2 numbers here, not 1"),
        ("0.6, 0.4", "0,6, 0,4", "line 24: .*Decimals take a point"),
        ("0.6, 0.4", "0.6, x", "line 24: .*'x'"),
        ("0.6, 0.4", "nan, 0.4", "line 24: .*nan"),
        ("0.6, 0.4;", "0.6, 0.4", "line 24: expected"),
        ("(1, FALSE)", "(3, FALSE)", "line 24: '3' is not a state of Watering"),
        ("(1, FALSE)", "(1)", "line 24: .*a state for each"),
        ("(1, FALSE)", "(1, TRUE)", "line 24: Grass has this row twice"),
        ("  (1, FALSE) 0.6, 0.4;\n", "", r"line 19: Grass has no row for \(1, FALSE\)"),
        ("discrete [ 3 ]", "discret [ 3 ]", "line 7: expected .* for Watering, but found 'type discret "),
        ("[ 3 ]", "[ 4 ]", "line 7: Watering declares 4 states but lists 3"),
        ("wet, dry", "wet, wet", "'wet' more than once"),
        ("variable Grass", "variable Rain", "line 9: Rain is declared twice"),
        ("| Rain )", "| Snow )", "line 15: Snow is not declared"),
        ("( Rain ) {\n  table 0.2, 0.8;", "( Rain | Grass ) {\n default 0.2, 0.8;", "cycle"),
        ("probability ( Rain ) {\n  table 0.2, 0.8;\n}", "", "line 3: Rain has no probability block"),
        ("table 0.2", "/* table 0.2", "line 13: this comment is never closed"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message, read):
    with pytest.raises(tbn.FormatError, match=f"model.bif, .*{message}"):
        read(BIF.replace(old, new))


def test_every_truncation_is_refused(read):
    for end in range(len(BIF.rstrip())):
        with pytest.raises(tbn.FormatError, match="line"):
            read(BIF[:end])


def test_corruption_raises_nothing_but_a_format_error(read):
    rng, refused = random.Random(0), 0
    for _ in range(600):
        at = rng.randrange(len(BIF))
        try:
            read(
                BIF[:at]
                + rng.choice(['"', "(", ")", "{", "}", ";", ",", "|", "0", "", "/*"])
                + BIF[at + rng.randrange(12) :]
            )
        except tbn.FormatError:
            refused += 1
    assert refused > 450


def test_bad_bytes(read):
    with pytest.raises(tbn.FormatError, match="Save it as UTF-8"):
        read(BIF.encode("utf-16"))
    with pytest.raises(tbn.FormatError, match="gzip"):
        read(gzip.compress(BIF.encode())[:-20], "a.bif.gz")


def test_limits(read, monkeypatch):
    names = [f"P{i}" for i in range(30)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}\n" for name in names)
    with pytest.raises(tbn.FormatError, match="entries, the limit"):
        read(text + f"probability ({' '.join(names)}) {{ default 0.5 0.5; }}")
    monkeypatch.setattr(reading, "MAX_CHARACTERS", 100)
    with pytest.raises(tbn.FormatError, match="characters, the limit"):
        read(gzip.compress(BIF.encode()), "a.bif.gz")
