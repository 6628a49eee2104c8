import pytest

import hotloop


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """What one test tunes or measures must not reach another."""
    monkeypatch.setenv("HOTLOOP_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def threads():
    before = hotloop.get_num_threads()
    yield hotloop.set_num_threads
    hotloop.set_num_threads(before)
