"""From a PyTorch module to an ONNX file that gives the module's answers."""

import contextlib
import copy
import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
import torch

from branchline.errors import InvalidInput
from branchline.runtime import ORT_ERRORS
from branchline.tensors import Tensors
from branchline_trainer.cutting.compare import first_difference
from branchline_trainer.cutting.dataflow import Dataflow
from branchline_trainer.cutting.samples import Example
from branchline_trainer.cutting.source import open_session, reason


def export_module(
    module: torch.nn.Module, example: Example | None, folder: Path
) -> tuple[Path, Tensors]:
    """The ONNX file, and the example by the names of its inputs. The module is left as it was.

    First axes stay free where the module allows it, as do the lengths of token sequences.
    """
    if not isinstance(module, torch.nn.Module):
        raise InvalidInput(
            f"cannot split a {type(module).__name__}; give an ONNX file, an onnx.ModelProto or "
            "a torch.nn.Module"
        )
    if example is None:
        raise InvalidInput("a torch module needs `example`, an input that it accepts")
    module = copy.deepcopy(module).cpu().eval()
    named = _named_tensors(module, example)
    # The exporter takes an axis of size 1 to be fixed.
    doubled = {name: torch.cat([t, t]) if t.shape[:1] == (1,) else t for name, t in named.items()}
    by_keyword = isinstance(example, Mapping)
    path = folder / "module.onnx"
    try:
        with torch.no_grad():
            expected = _outputs(module(**named) if by_keyword else module(*named.values()))
        try:
            _export(module, doubled, by_keyword, list(expected), path)
        except Exception:  # a module may take one row only
            _export(module, named, by_keyword, list(expected), path)
    except Exception as error:  # the user's own code runs here
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InvalidInput(f"PyTorch cannot export the module on this example: {cause}") from error
    feed = {name: tensor.numpy() for name, tensor in named.items()}
    _check(path, feed, expected)
    return path, feed


def _named_tensors(module: torch.nn.Module, example: Example) -> dict[str, torch.Tensor]:
    parameters = inspect.signature(module.forward).parameters
    if not isinstance(example, Mapping):
        arrays = example if isinstance(example, tuple) else (example,)
        names = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
        names += [f"input_{i}" for i in range(len(names), len(arrays))]
        example = dict(zip(names, arrays, strict=False))
    floats = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    tensors = {name: torch.as_tensor(array).detach().cpu() for name, array in example.items()}
    # NumPy's default width is rarely the module's.
    return {name: t.to(floats) if t.dtype == torch.float64 else t for name, t in tensors.items()}


def _export(
    module: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    by_keyword: bool,
    outputs: list[str],
    path: Path,
) -> None:
    args, kwargs = ((), inputs) if by_keyword else (tuple(inputs.values()), {})
    free = torch.export.ShapesCollection()
    for tensor in inputs.values():
        is_tokens = tensor.ndim == 2 and not tensor.is_floating_point()
        axes = range(min(tensor.ndim, 1 + is_tokens))
        free[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    with torch.no_grad(), _hushed():
        program = torch.onnx.export(
            module,
            args,
            kwargs=kwargs,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=free.dynamic_shapes(module, args, kwargs),
            verbose=False,
        )
    assert program is not None
    first = program.model.graph.inputs[0].shape
    if first and not isinstance(first[0], int):
        program.rename_axes({str(first[0]): "rows"})
    program.save(path, external_data=True)


def _outputs(answer: Any, name: str = "") -> Tensors:
    """The tensors of a nested answer, in the exporter's order, named by their keys or places."""
    if isinstance(answer, torch.Tensor):
        return {name or "output": answer.numpy()}
    parts: list[tuple[str, Any]] = []
    if isinstance(answer, Mapping):
        parts = [(f"{name}_{key}" if name else str(key), part) for key, part in answer.items()]
    elif isinstance(answer, tuple | list):
        parts = [(f"{name or 'output'}_{i}", part) for i, part in enumerate(answer)]
    return {n: array for key, part in parts for n, array in _outputs(part, key).items()}


def _check(path: Path, feed: Tensors, expected: Tensors) -> None:
    model = onnx.load(path, load_external_data=False)
    try:
        arrays = open_session(model, path.parent).run(list(expected), feed)
    except ORT_ERRORS as error:
        raise InvalidInput(f"the exported module does not run: {reason(error)}") from error
    found = dict(zip(expected, arrays, strict=True))
    if name := first_difference(expected, found, Dataflow(model.graph).random, slack=10):
        raise InvalidInput(
            f"exported to ONNX, the module gives another {name!r}; "
            "look for Python state or control flow that the exporter cannot follow"
        )


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """The exporter reports on its own internals, in pages."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)
