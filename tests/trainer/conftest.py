import pytest

from branchline_trainer import split
from tests.trainer.graphs import Opened, run_onnx


@pytest.fixture
def cut(tmp_path):
    """Split a model, and check the bundle against ONNX Runtime's answer for each feed."""

    def cut(model, *feeds, tolerance=1e-5, **options):
        bundle = Opened(split(model, tmp_path / "m.bundle", **options))
        for feed in feeds:
            bundle.assert_gives(run_onnx(model, feed), feed, tolerance)
        return bundle

    return cut
