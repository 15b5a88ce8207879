import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of third parties' plans and measurements, which are not part of the project."""
    folder = Path(os.environ.get("RAYPRINT_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "plans").is_dir():
        pytest.skip("set RAYPRINT_SHARED to the folder with plans/ and measured/")
    return folder
