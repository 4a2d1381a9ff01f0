import os
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

FOLDER = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(plt, "show", lambda: None)
    return lambda name: runpy.run_path(os.fspath(FOLDER / name))


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*_*.py")))
def test_an_example_runs_and_shows_something(name, run, request, capsys):
    if name.startswith("course_"):
        request.getfixturevalue("course_data")
    run(name)
    assert capsys.readouterr().out or plt.get_fignums()


def test_an_example_without_its_data_says_what_to_get(run, monkeypatch):
    monkeypatch.delenv("BAYESDECISION_DATA", raising=False)
    with pytest.raises(SystemExit, match=r"ECE 271A.*\n.*BAYESDECISION_DATA"):
        run("course_cheetah.py")
