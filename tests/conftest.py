import os
from pathlib import Path

import pytest

import branchline  # noqa: F401  (turns ONNX Runtime's telemetry off before any test imports it)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is no part of this repository."""
    path = Path(os.environ.get("BRANCHLINE_DATA", ROOT.parent / "shared" / "data"))
    if not path.is_dir():
        pytest.skip("no data folder; set BRANCHLINE_DATA")
    return path
