import subprocess
import sys

import pytest

import weald


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"]])
def test_the_help_lists_each_command_in_a_whole_sentence(run, arguments):
    outcome = run(*arguments)
    commands = outcome.out.partition("Commands:\n")[2].splitlines()
    assert outcome.status == 0
    assert [line.split()[0] for line in commands] == [
        "fit",
        "predict",
        "explain",
        "show",
        "design",
        "plan",
        "suggest",
        "convert",
        "compress",
        "warmup",
    ]
    assert not any(line.endswith("...") for line in commands)


@pytest.mark.parametrize("command", ["fit", "predict", "explain", "design", "suggest", "warmup"])
def test_each_command_has_help(run, command):
    assert run(command, "--help").out.startswith(f"Usage: weald {command} ")


def test_version(run):
    assert run("--version") == (0, f"weald {weald.__version__}\n", "")


def test_the_module_runs_as_the_command_with_its_status():
    process = subprocess.run([sys.executable, "-m", "weald", "fti"], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("weald: error: No such command 'fti'")
    assert process.stderr.count("\n") == 1
