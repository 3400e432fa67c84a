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

import torch

from branchline.errors import InvalidInput
from branchline.tensors import Tensors
from branchline_trainer.cutting.samples import Example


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
        try:
            _export(module, doubled, by_keyword, path)
        except Exception:  # a module may take one row only
            _export(module, named, by_keyword, path)
    except Exception as error:  # the user's own code runs here
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InvalidInput(f"PyTorch cannot export the module on this example: {cause}") from error
    return path, {name: tensor.numpy() for name, tensor in named.items()}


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
    module: torch.nn.Module, inputs: dict[str, torch.Tensor], by_keyword: bool, path: Path
) -> None:
    args, kwargs = ((), inputs) if by_keyword else (tuple(inputs.values()), {})
    free = torch.export.ShapesCollection()
    for tensor in inputs.values():
        is_tokens = tensor.ndim == 2 and not tensor.is_floating_point()
        axes = range(min(tensor.ndim, 1 + is_tokens))
        free[tensor] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    with torch.no_grad(), _hushed():
        answer = module(*args, **kwargs)
        program = torch.onnx.export(
            module,
            args,
            kwargs=kwargs,
            input_names=list(inputs),
            output_names=_output_names(answer),
            dynamic_shapes=free.dynamic_shapes(module, args, kwargs),
            verbose=False,
        )
    assert program is not None
    program.save(path, external_data=True)


def _output_names(answer: Any) -> list[str] | None:
    if isinstance(answer, torch.Tensor):
        return ["output"]
    parts = list(answer.values() if isinstance(answer, Mapping) else answer)
    if not all(isinstance(part, torch.Tensor) for part in parts):
        return None
    if isinstance(answer, Mapping):
        return [str(name) for name in answer]
    return [f"output_{i}" for i in range(len(parts))]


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
