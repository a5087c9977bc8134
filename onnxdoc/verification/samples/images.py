"""A folder of images as calibration data."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import completed_profile
from onnxdoc.errors import InputError
from onnxdoc.graph.profile import Profile
from onnxdoc.protos import Array, static
from onnxdoc.text import count, dims_text, first_line, listing
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.samples.dataset import Dataset

_FORMATS = {"BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP", "AVIF"}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def image_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images at any depth, and the other files. Hidden ones are neither."""
    suffixes = {
        suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS
    }
    suffixes |= {".heic", ".heif"}  # Pillow cannot read them, which must be said
    files = sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    )
    images = [path for path in files if path.suffix.lower() in suffixes]
    if not images:
        raise InputError(f"{folder} holds no image.")
    return images, [path for path in files if path.suffix.lower() not in suffixes]


def images_of(
    folder: Path, index: Index, profile: Profile, prepare: Callable[[Array], Array], how: str
) -> Dataset:
    """`prepare` takes the pixels of one image, channels last."""
    paths, others = image_files(folder)
    if len(index.inputs) != 1:
        raise InputError(
            f"Images fill one input, and the model has {len(index.inputs)}; calibrate with an .npz."
        )
    [value] = index.inputs
    sizes = static(value.shape) or (
        completed_profile(index, profile)[value.name].opt if value.shape else ()
    )
    shape = (1, *sizes) if len(sizes) == 3 else tuple(sizes)
    if len(shape) != 4 or not {shape[1], shape[3]} & _MODES.keys():
        raise InputError(
            f"'{value.name}' ({dims_text(value.shape)}) does not take an image; calibrate with an .npz."
        )
    is_first = shape[1] in _MODES and (shape[3] not in _MODES or shape[1] <= shape[3] + 2)
    channels, height, width = shape[1:] if is_first else (shape[3], *shape[1:3])
    batch = shape[0] if value.rank == 4 and value.shape and value.shape[0] == shape[0] else 1

    def sample(group: Sequence[Path]) -> Tensors:
        pixels = np.stack([prepare(_pixels(path, channels, (width, height))) for path in group])
        # The last batch is filled by repeating its images.
        pixels = np.resize(pixels, (batch, *pixels.shape[1:]))
        array = pixels.transpose(0, 3, 1, 2) if is_first else pixels
        return {
            value.name: np.ascontiguousarray(array if value.rank == 4 else array[0], value.dtype)
        }

    def read() -> Iterator[Tensors]:
        return (sample(paths[start : start + batch]) for start in range(0, len(paths), batch))

    remark = f"the images were resized to {height}x{width}, with {how}"
    if others:
        names = listing(path.name for path in others)
        remark += f"; {count(len(others), 'file that is', 'files that are')} no image was left out: {names}"
    return Dataset(-(-len(paths) // batch), read, "batch" if batch > 1 else "image", remark)


def _pixels(path: Path, channels: int, size: tuple[int, int]) -> Array:
    """From 0 to 255, upright."""
    try:
        if not path.is_file():
            raise OSError("it is not a regular file")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=sorted(_FORMATS & Image.OPEN.keys())) as file:
                image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I"):  # Pillow would clip 16 bits, and not scale them
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                image = image.convert(_MODES[channels]).resize(size, Image.Resampling.BILINEAR)
    except Exception as error:  # each decoder has errors of its own
        raise InputError(
            f"The image {path} cannot be read ({first_line(error)}); remove or replace it."
        ) from error
    return np.asarray(image, np.float32).reshape(size[1], size[0], channels)
