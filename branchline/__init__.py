"""The library that Branchline's services share: bundles, tables, clustering and the wire."""

import os

# ONNX Runtime reads this when it is imported, and otherwise sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
