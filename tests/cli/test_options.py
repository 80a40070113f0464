"""Options that several commands share."""

import pytest
from click.testing import CliRunner

import tensorbn as tbn
from tensorbn.cli import main

# For the query of Late, with the dearer of its two orderings.
PLAN = """{"format": "tensorbn-plan", "version": 1,
"variables": {"Rain": 2, "Traffic": 2, "Late": 2}, "auxiliary": {},
"inputs": [["Rain"], ["Rain", "Traffic"], ["Traffic", "Late"]], "output": ["Late"],
"path": [[1, 2], [0, 1]], "order": ["Traffic", "Rain"], "enumerates": false}"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plan.json").write_text(PLAN)
    (tmp_path / "cases.csv").write_text("Rain,DAYS,TRAFIC\ntrue,3,false\n")
    return lambda command: CliRunner().invoke(main, command.split(), catch_exceptions=False)


def test_version_1_of_a_plan_opens(run):
    plan = tbn.example("traffic").read_plan("plan.json")
    assert (plan.order, plan.flops) == (("Traffic", "Rain"), 8 + 4)


@pytest.mark.parametrize(
    "command", ["query traffic Late", "mpe traffic", "score traffic cases.csv -t Late --ignore TRAFIC"]
)
def test_a_saved_plan_gives_the_same_answer(run, command):
    result = run(f"{command} --optimize plan.json")
    assert not result.exit_code and result.stdout == run(command).stdout


def test_a_saved_plan_is_followed_and_checked(run):
    assert "takes about" in run("query traffic Late --optimize plan.json --max-flops 10").stderr
    assert not run("query traffic Late --optimize Rain,Traffic --max-flops 10").exit_code
    run("orderings traffic --optimizer enumeration --save whole.json.gz")
    assert "20 flops" in run("info traffic --optimize whole.json.gz").stdout
    assert "another model" in run("query burglary Alarm --optimize plan.json").stderr
    assert "No such file" in run("query traffic Late --optimize other.json").stderr


def test_ignore_matches_a_header_as_values_match(run):
    result = run("score traffic cases.csv -t Late --ignore days --ignore trafic")
    assert float(result.stdout.split(",")[-1]) == pytest.approx(0.74)
