import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "records.bin"


@pytest.fixture(params=[False, True], ids=["memory", "mapped"])
def mmap(request):
    return request.param
