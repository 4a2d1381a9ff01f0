import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", max_examples=15, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def course_data():
    """The folder of course data. CI must have it; elsewhere its tests skip."""
    folder = os.environ.get("BAYESDECISION_DATA")
    if not folder or not Path(folder).is_dir():
        reason = "set BAYESDECISION_DATA to the folder of course data (see docs/course_data.md)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return Path(folder)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
