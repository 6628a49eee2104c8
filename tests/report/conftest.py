import os
import shutil

import pytest


@pytest.fixture(scope="session")
def find_program():
    """Skips the test without the program, except in CI."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}")
        return path

    return find
