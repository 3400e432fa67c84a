"""The usual ways to prepare a picture for a model, fitted to the model's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from branchline.bundle.manifest import ImageInput, TensorSpec
from branchline.errors import InvalidInput

_DEFAULT_SIDE = 224


@dataclass(frozen=True)
class _Preset:
    mean: tuple[float, ...]
    std: tuple[float, ...]
    crop: float | None = None  # the share of the shorter side that is kept; None stretches
    resample: Literal["bilinear", "bicubic"] = "bilinear"


PRESETS = {
    "imagenet": _Preset((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 0.875),
    "inception": _Preset((0.5,), (0.5,), 0.875),
    "clip": _Preset(
        (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711), 1, "bicubic"
    ),
    "vit": _Preset((0.5,), (0.5,)),
    "unit": _Preset((0,), (1,)),
    "raw": _Preset((0,), (1 / 255,)),
}


def image_input(
    inputs: list[TensorSpec],
    name: str,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    side: int | None = None,
) -> ImageInput:
    """`mean` and `std` replace the preset's. `side` is for a model that takes any size."""
    if (preset := PRESETS.get(name.lower())) is None:
        raise InvalidInput(f"there is no image preset {name!r}; use one of {', '.join(PRESETS)}")
    shape = inputs[0].shape or []
    if len(inputs) != 1 or len(shape) != 4 or inputs[0].datatype != "FP32":
        takes = ", ".join(f"{spec.name} ({spec.datatype} {spec.shape})" for spec in inputs)
        raise InvalidInput(f"--image needs one FP32 input of four axes; the model takes {takes}")
    channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
    channels, *sides = (shape[3], *shape[1:3]) if channels_last else shape[1:]
    channels = channels if isinstance(channels, int) else 3
    if channels not in (1, 3):
        raise InvalidInput(f"--image needs 1 or 3 channels; the model's input is {shape}")
    free = _DEFAULT_SIDE if side is None else side
    height, width = (size if isinstance(size, int) else free for size in sides)
    if side is not None and side not in (height, width):
        raise InvalidInput(
            f"the model takes only pictures of {width} by {height}; drop --image-size"
        )

    def per_channel(given: Sequence[float] | None, usual: Sequence[float]) -> list[float]:
        values = list(usual if given is None else given)
        if len(values) not in (1, channels):
            raise InvalidInput(
                f"the model takes {channels}-channel pictures, but mean or std has "
                f"{len(values)} values; give --mean and --std, or another preset"
            )
        return values * (channels // len(values))

    try:
        return ImageInput(
            height=height,
            width=width,
            shorter_side=round(max(height, width) / preset.crop) if preset.crop else None,
            resample=preset.resample,
            channels_last=channels_last,
            mean=per_channel(mean, preset.mean),
            std=per_channel(std, preset.std),
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(f"the picture's {first['loc'][0]} is wrong: {first['msg']}") from error


def image_shape(spec: TensorSpec, image: ImageInput) -> list[int]:
    """The shape of the smallest batch of such pictures that the input takes."""
    rows = spec.shape[0] if spec.shape and isinstance(spec.shape[0], int) else 1
    sides, channels = [image.height, image.width], len(image.mean)
    return [rows, *sides, channels] if image.channels_last else [rows, channels, *sides]
