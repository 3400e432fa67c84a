"""What the encodings of a hop make of real tensors, in bytes and in time."""

import io

import numpy as np
from PIL import Image

from branchline.bundle.manifest import ImageInput, Packing
from branchline.encodings import decode, encode
from branchline.images import read_image
from branchline.sizes import KB
from branchline.tensors import DATATYPES, Array, Tensors
from branchline_trainer.timing import best_ms


def through(encoding: str, tensors: Tensors) -> tuple[Tensors, int]:
    """The tensors as the next node gets them, and the bytes that were sent."""
    arrived, size = {}, 0
    for name, array in tensors.items():
        used, data = encode(array, encoding)
        arrived[name] = decode(name, DATATYPES[array.dtype], array.shape, used, data)
        size += len(data)
    return arrived, size


def packing(encoding: str, tensors: Tensors, otherwise: int) -> Packing | None:
    """None unless it saves a good part of the bytes that would be sent `otherwise`."""
    size = through(encoding, tensors)[1]
    if size > 0.9 * otherwise or otherwise - size < KB:
        return None
    return Packing(size=size, time_ms=best_ms(lambda: through(encoding, tensors), runs=2))


def picture_packing(file: bytes, image: ImageInput) -> Packing:
    return Packing(size=len(file), time_ms=best_ms(lambda: read_image(file, image), runs=3))


def made_up_photo(image: ImageInput, seed: int = 0) -> bytes:
    """A JPEG as large as the model needs, with a photo's spectrum and edges, and so its bytes."""
    height = image.shorter_side or image.height
    width = height * 4 // 3 if image.shorter_side else image.width
    random = np.random.default_rng(seed)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / height

    def clouds(slope: float) -> Array:
        spectrum = np.fft.rfft2(random.normal(size=(3, height, width))) / frequency**slope
        values = np.fft.irfft2(spectrum, (height, width))
        return np.asarray((values - values.mean()) / (values.std() or 1))

    shapes = np.sign(clouds(2))
    light = 118 + 32 * shapes[0] + 30 * clouds(1.1)[0]
    pixels = np.clip(light + 14 * shapes + 8 * clouds(1.5), 0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(np.moveaxis(pixels, 0, -1)).save(file, "JPEG", quality=85)
    return file.getvalue()
