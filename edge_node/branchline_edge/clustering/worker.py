"""The worker process. It takes one order a line, and answers with progress, then a status."""

import gc
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from branchline.errors import BranchlineError
from branchline.files import replacing
from branchline_edge.clustering.child import serve_parent


def main() -> None:
    orders = serve_parent(niceness=10)
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever a library prints must not be taken for an answer

    def say(**answer: object) -> None:
        answers.write(orjson.dumps(answer) + b"\n")

    gc.disable()  # collections during imports find nothing; each order ends with one instead
    import branchline.analysis.density
    import branchline.analysis.output  # noqa: F401  (loaded while the table is still arriving)

    while True:
        order = orjson.loads(orders.get())
        try:
            _carry_out(order, lambda stage, share: say(stage=stage, progress=share))
            say(status=200)
        except BranchlineError as error:
            say(status=error.status, error=str(error))
        except MemoryError:
            say(status=413, error="the node ran out of memory; use fewer rows or columns")
        except Exception:
            traceback.print_exc()
            say(status=500, error="clustering failed; the node's log has the cause")
        gc.collect()
        gc.freeze()


def _carry_out(order: dict[str, Any], progress: Callable[[str, float], None]) -> None:
    from branchline.analysis.density import cluster_table
    from branchline.analysis.output import write_csv, write_json
    from branchline.analysis.settings import Settings

    progress("reading", 0.05)
    settings = Settings.checked(order["settings"])
    table = settings.read(Path(order["table"]), order["memory"])
    analysis = cluster_table(table, settings, progress, keep_spellings=order["output"] == "csv")
    progress("writing", 0.9)
    result = Path(order["result"])
    with replacing(result) if order["durable"] else result.open("wb") as file:
        if order["output"] == "report":
            from branchline.analysis.report import render_report

            file.write(render_report(analysis, "Clusters").encode())
        else:
            (write_csv if order["output"] == "csv" else write_json)(analysis, file)


if __name__ == "__main__":
    main()
