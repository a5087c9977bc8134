"""Real samples that need no data set: crops of scikit-image's photographs, and Python's manual."""

import re
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import skimage
from PIL import Image, ImageDraw, ImageFont

from benchmarks.real_models.sources import from_hub
from onnxdoc.kit import Tensors

_PHOTOGRAPHS = "astronaut.png chelsea.png coffee.png rocket.jpg motorcycle_left.png camera.png coins.png brick.png"
_MEAN, _STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]
_TOKENS = 64


def sentences() -> list[str]:
    found = (" ".join(each.split()) for text in topics.values() for each in re.split(r"\n\n", text))
    return sorted({each for each in found if len(each) > 120 and each[0].isupper()})


def _crops(side: int, random: np.random.Generator) -> Iterator[Image.Image]:
    folder = Path(skimage.__file__).with_name("data")
    photographs = [Image.open(folder / name).convert("RGB") for name in _PHOTOGRAPHS.split()]
    while True:
        image = photographs[random.integers(len(photographs))]
        size = int(min(image.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(whole - size + 1)) for whole in image.size)
        yield image.resize((side, side), box=(left, top, left + size, top + size))


def _normalized(image: Image.Image) -> Tensors:
    pixels = (np.asarray(image, np.float32) / 255 - _MEAN) / _STD
    return {"x": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])}


def photographs(seed: int, folder: Path) -> Iterator[Tensors]:
    return map(_normalized, _crops(224, np.random.default_rng(seed)))


def captioned(seed: int, folder: Path) -> Iterator[Tensors]:
    """With lines of text for a text detector to find."""
    random, lines = np.random.default_rng(seed), sentences()
    for image in _crops(320, random):
        for top in random.choice(np.arange(10, 290, 45), 3, replace=False).tolist():
            font = ImageFont.load_default(int(random.integers(16, 30)))
            text, left = lines[random.integers(len(lines))][:18], int(random.integers(60))
            ImageDraw.Draw(image).text(
                (left, top), text, "white", font, stroke_width=1, stroke_fill=0
            )
        yield _normalized(image)


def paragraphs(seed: int, folder: Path) -> Iterator[Tensors]:
    """Even and odd seeds share no paragraph."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(
        str(from_hub("Xenova/all-MiniLM-L6-v2", "tokenizer.json", folder))
    )
    random, own = np.random.default_rng(seed), sentences()[seed % 2 :: 2]
    while True:
        tokens = list(tokenizer.encode(own[random.integers(len(own))]).ids)[:_TOKENS]
        ids = np.array([tokens + [0] * (_TOKENS - len(tokens))], np.int64)
        mask = (ids != 0).astype(np.int64)
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
