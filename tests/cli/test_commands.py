import json

import pytest
from click.testing import CliRunner

from tensorbn.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_query():
    result = run("query", "burglary", "Burglary", "--given", "JohnCalls=true", "--given", "marycalls=TRUE")
    assert result.stdout.split() == ["Burglary", "probability", "true", "0.284171835", "false", "0.715828165"]


def test_a_joint_as_json(garden_file):
    answer = json.loads(run("query", garden_file, "Rain", "Grass", "-g", "Watering=None", "--json").stdout)
    assert answer["posterior"]["TRUE"]["wet"] == pytest.approx(0.2 * 0.9 * 0.8 / 0.58)


def test_info(garden_file):
    output = run("info", garden_file).stdout
    assert "3 variables, 3 arcs, 20 table entries" in output and "{wet, dry}  <- Watering, Rain" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.bif Rain", "neither a file nor an example"),
        ("traffic Rian", "Did you mean 'Rain'"),
        ("traffic Rain -g Late", "NAME=STATE"),
        ("traffic Rain -g Late=true -g Late=false", "twice"),
        ("traffic Rain -g Late=0", "not a state of Late"),
        ("burglary Alarm --memory-limit 8", "raise memory_limit"),
    ],
)
def test_errors_are_messages(arguments, message):
    result = run("query", *arguments.split())
    assert result.exit_code and message in result.stderr and not result.stdout


def test_impossible_evidence(garden_file):
    result = run("query", garden_file, "Grass", "-g", "Rain=TRUE", "-g", "Watering=2")
    assert result.exit_code == 1 and "impossible" in result.stderr
