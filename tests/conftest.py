import gc

import pytest
from hypothesis import HealthCheck, settings

from onnxdoc.builder.gpu import has_gpu
from onnxdoc.cli import entry

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("fresh", settings.get_profile("seeded"), derandomize=False)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The collector would otherwise walk every imported module and test, again and again.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no GPU")


@pytest.fixture
def cli(capsys):
    """Run the command in this process, and return its status, output and errors."""

    def invoke(*arguments):
        status = entry.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return invoke
