import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorbn as tbn
from benchmarks.workloads import DATA
from tests.cli.test_commands import run

# The product, by states of (0, 1, 2): 000 is 4, 010 is 3, 011 is 3, 100 is 5, and the rest are 0.
MODEL = "MARKOV\n3\n2 2 2\n2\n2 0 1\n2 1 2\n4\n4 3 5 0\n4\n1 0 1 1\n"


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "a.uai").write_text(MODEL)
    return path


def numbers(text):
    return [float(word) for word in text.split()[1:]]


def test_each_task(model, tmp_path):
    assert numbers(run("solve", model, "pr").stdout) == pytest.approx([math.log10(15)])
    expected = [3, 2, 10 / 15, 5 / 15, 2, 9 / 15, 6 / 15, 2, 12 / 15, 3 / 15]
    assert numbers(run("solve", model, "MAR").stdout) == pytest.approx(expected)
    assert run("solve", model, "MPE").stdout == "MPE\n3 1 0 0\n"
    (tmp_path / "q").write_text("2 1 0")
    assert run("solve", model, "MMAP", "--query", tmp_path / "q").stdout == "MMAP\n2 0 1\n"


def test_the_files_beside_the_model(model, tmp_path):
    (tmp_path / "a.uai.evid").write_text("1 1 1")
    (tmp_path / "a.uai.query").write_text("2 1 0")
    result = run("solve", model, "MAR")
    assert result.stdout == "MAR\n3 2 1 0 2 0 1 2 0.5 0.5\n" and "a.uai.evid" in result.stderr
    assert run("solve", model, "MMAP").stdout == "MMAP\n2 0 1\n"
    run("solve", model, "MAP", "--no-evidence", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "MAP\n3 1 0 0\n"


def test_impossible_evidence(model, tmp_path):
    (tmp_path / "a.uai.evid").write_text("2 0 1 1 1")
    (tmp_path / "a.uai.query").write_text("1 2")
    assert run("solve", model, "PR").stdout == "PR\n-inf\n"
    for task in "MAR", "MPE", "MMAP":
        result = run("solve", model, task, "-o", tmp_path / "out")
        assert result.exit_code == 1 and "impossible" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("MMAP", "Give it with --query"),
        ("PR -q x", "--query is for MMAP"),
        ("PR -e x --no-evidence", "cannot go with"),
        ("PR -e nowhere.evid", "nowhere.evid"),
    ],
)
def test_errors_are_messages(arguments, message, model):
    result = run("solve", model, *arguments.split())
    assert result.exit_code and message in result.stderr and not result.stdout


def test_the_other_commands_take_a_markov_network(model, tmp_path):
    assert "3 variables, 2 factors, 8 table entries" in run("info", model).stdout
    assert run("query", model, "0", "-g", "2=0").stdout.split()[2:] == [
        "0",
        "0.583333333",
        "1",
        "0.416666667",
    ]
    (data := tmp_path / "a.csv").write_text("id,2\na,0\nb,1\n")
    lines = run("score", model, data, "-t", "0").stdout.split()
    assert_allclose([float(line.split(",")[2]) for line in lines[1:]], [7 / 12, 1])


@pytest.mark.skipif(not (DATA / "uai").is_dir(), reason="TENSORBN_DATA has no UAI problems")
class TestPublishedProblems:
    @pytest.mark.parametrize("task", ["PR", "MAR"])
    def test_sums(self, task):
        path = DATA / "uai" / "Promedus_24.uai"
        found, published = run("solve", path, task).stdout, path.with_suffix(f".uai.{task}").read_text()
        assert found.split("\n")[0] == task
        assert_allclose(numbers(found), numbers(published), rtol=1e-5)

    @pytest.mark.parametrize(
        ("name", "task", "log10"),
        [("Promedus_24", "MPE", -6.1023), ("mmap/Segmentation_12", "MMAP", -21.9244)],
    )
    def test_maxima(self, name, task, log10):
        path = DATA / "uai" / f"{name}.uai"
        net, states = tbn.read(path), run("solve", path, task).stdout.split()[2:]
        asked = net.variables if task == "MPE" else path.with_suffix(".uai.query").read_text().split()[1:]
        case = dict(zip(sorted(asked, key=int), states, strict=True))
        assert net.log_partition(case) / np.log(10) == pytest.approx(log10, abs=1e-4)

    def test_a_product_of_zero(self):
        assert run("solve", DATA / "uai/disputed/sat-grid-pbl-0010.cnf.uai", "PR").stdout == "PR\n-inf\n"
