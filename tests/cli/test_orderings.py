import csv

import pytest
from click.testing import CliRunner

from tensorbn.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["orderings", *map(str, arguments)], catch_exceptions=False)


def flops(*arguments):
    rows = csv.DictReader(run(*arguments, "--csv").stdout.splitlines())
    return {row["optimizer"]: int(row["flops"]) for row in rows}


def test_the_usual_optimisers_and_the_users_own():
    found = flops("burglary", "Burglary", "--observed", "JohnCalls, marycalls", "--order", "Alarm,Earthquake")
    assert (found["auto"], found["enumeration"], found["Alarm, Earthquake"], len(found)) == (16, 36, 16, 8)


def test_with_no_query_the_whole_network_is_summed_out():
    assert flops("traffic", "--optimizer", "enumeration") == {"enumeration": 4 + 8 + 8}
    assert flops("traffic", "Rain", "--optimizer", "enumeration") == {"enumeration": 2}
    assert flops("traffic", "Rain", "--optimizer", "enumeration", "--no-prune") == {"enumeration": 20}


def test_observed_variables_from_a_uai_file(tmp_path):
    (evidence := tmp_path / "case.evid").write_text("1 2 0\n")
    assert flops("traffic", "--evidence", evidence, "--optimizer", "enumeration") == {"enumeration": 12}


def test_every_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = "--save plan.json -o table.tsv --plot sizes.png --tree tree.pdf"
    result = run(*f"traffic Late --optimizer greedy --seconds 0.05 --run --steps {files}".split())
    assert "eliminate Rain -> f3(Traffic), size 2" in result.stdout
    assert [line.split("\t")[:2] for line in (tmp_path / "table.tsv").read_text().splitlines()] == [
        ["optimizer", "flops"],
        ["greedy", "8"],
        ["best", "8"],
    ]
    assert (tmp_path / "sizes.png").read_bytes()[1:4] == b"PNG"
    assert (tmp_path / "tree.pdf").read_bytes()[1:4] == b"PDF"
    assert flops("traffic", "Late", "--plan", "plan.json")["plan.json"] == 8
    assert "another model" in run("burglary", "--plan", "plan.json").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Late --order Rain", "leaves out Traffic"),
        ("Late --optimizer minfill", "names no optimiser"),
        ("Late --observed Rian", "Did you mean 'Rain'"),
        ("Late --save plan.json --plot sizes.bmp", "End the name in .png"),
        ("Late --save plan.json -o table.xlsx", "End the name in .csv"),
        ("Late --plot sizes.png --save plan.txt", "End the name in .json"),
        ("Late --plan nowhere.json", "No such file"),
        ("Late --csv --steps", "both print"),
    ],
)
def test_errors_are_messages_and_nothing_is_written(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("traffic", *arguments.split())
    assert result.exit_code and message in result.stderr and not list(tmp_path.iterdir())
