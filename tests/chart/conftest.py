import pytest

from tests.chart.helm import Helm


@pytest.fixture(scope="session")
def helm(pytestconfig):
    return Helm(pytestconfig)
