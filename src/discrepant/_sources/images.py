"""A folder of images as a table: a row for each, with its measurements and a short feature vector."""

import base64
import io
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from .._errors import InputError
from .._progress import track
from .._report.text import listed
from .arrays import assembled
from .forks import usable_polars
from .frame import IMAGE, IMAGE_FILE, File, Frame, reading_note

# Pillow has further formats, some of which start other programs.
_FORMATS = "PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF"
MAX_PIXELS = 80_000_000  # 240 MB in colour
_MEASURES = "width", "height", "brightness", "sharpness"
# Sharpness is measured at up to 512 pixels a side, and the features on a square of 32.
_MEASURED_SIDE, _SIDE = 512, 32
_GRID, _DIRECTIONS = 4, 8
_THUMBNAIL = 96, 96


def open_image(path: str) -> Image.Image:
    """Return the image upright and in RGB."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of odd metadata, and of sizes, for which there is a limit here
        with Image.open(path, formats=_FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # JPEG could be decoded at a smaller size, but would then differ from the same pixels in a PNG.
            return _in_colour(ImageOps.exif_transpose(stored))


def _in_colour(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Converting would clip 16 bits, and floats from 0 to 1.
        levels = np.nan_to_num(np.asarray(image, np.float32))
        top = 255
        if image.mode.startswith("I;16") or levels.max() > 255:
            top = 65535
        elif image.mode == "F" and levels.max() <= 1:
            top = 1
        image = Image.fromarray(np.rint(np.clip(levels / top, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail(path: str) -> str | None:
    """Return a small PNG as a data URI, or None if the file cannot be read any more."""
    content = io.BytesIO()
    try:
        image = open_image(path)
    except Exception:  # Pillow's decoders raise errors of many types.
        return None
    image.thumbnail(_THUMBNAIL, Image.Resampling.BILINEAR)
    image.info.clear()
    image.save(content, "PNG")
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _sharpness(grey: np.ndarray) -> float:
    """Return the ratio of second to first differences, which hardly depends on contrast or content."""
    first, second = (sum(np.square(np.diff(grey, order, axis)).sum() for axis in (0, 1)) for order in (1, 2))
    return float(np.sqrt(second / first) / 2) if first else 0.0


def _edges(grey: np.ndarray) -> np.ndarray:
    """Return a histogram of oriented gradients (HOG) for each square of a grid."""
    down, across = np.gradient(grey)
    turns = np.arctan2(down, across) / (2 * np.pi) * _DIRECTIONS
    gaps = (turns[..., None] - np.arange(_DIRECTIONS) + _DIRECTIONS / 2) % _DIRECTIONS - _DIRECTIONS / 2
    votes = np.hypot(down, across)[..., None] * np.maximum(1 - np.abs(gaps), 0)
    # Each pixel is shared between the nearest squares, so that a small shift changes little.
    places = (np.arange(_SIDE) + 0.5) * _GRID / _SIDE - 0.5
    shares = np.maximum(1 - np.abs(places - np.arange(_GRID)[:, None]), 0)
    totals = (shares @ (shares @ votes).reshape(_SIDE, -1)).ravel()
    return np.sqrt(totals / (totals.sum() + 1))


def _features(image: Image.Image) -> np.ndarray:
    """Return the edges, the grey levels on an 8 by 8 grid, and the colours on a 4 by 4 grid."""
    small = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float32) / 255
    grey = small.mean(axis=2)
    greys = grey.reshape(8, _SIDE // 8, 8, -1).mean(axis=(1, 3))
    hues = (small - grey[..., None]).reshape(4, _SIDE // 4, 4, -1, 3).mean(axis=(1, 3))
    # The divisors give each part a norm of at most about 1.
    return np.r_[_edges(grey), greys.ravel() / 4, hues.ravel() / 4]


def _described(path: str) -> tuple[list[float], np.ndarray]:
    size = (image := open_image(path)).size
    image.thumbnail((_MEASURED_SIDE, _MEASURED_SIDE), Image.Resampling.BILINEAR)
    grey = np.asarray(image.convert("L"), np.float64) / 255
    return [*size, grey.mean(), _sharpness(grey)], _features(image)


def read_images(paths: Sequence[str], strays: Sequence[str], file: File) -> Frame:
    """Read the images one at a time. An unreadable one keeps its row, with missing values."""
    measures = np.full((len(paths), len(_MEASURES)), np.nan)
    features = np.full((len(paths), len(_features(Image.new("RGB", (1, 1))))), np.nan, np.float32)
    faults = defaultdict(list)
    for row, path in enumerate(track(paths, "Reading images", len(paths))):
        try:
            path.encode()
            measures[row], features[row] = _described(path)
        except UnicodeEncodeError:
            faults["its name is not valid Unicode"].append(path)
        except Image.DecompressionBombError:
            faults[f"over the limit of {MAX_PIXELS:,} pixels"].append(path)
        except MemoryError:
            raise
        except Exception:  # Pillow's decoders raise errors of many types.
            faults["damaged or unreadable"].append(path)

    def named(affected: Sequence[str]) -> str:
        return listed([os.path.relpath(path, file.absolute) for path in affected], 5)

    if np.isnan(measures).all():
        why = "; ".join(f"{named(affected)}: {fault}" for fault, affected in faults.items())
        raise InputError(f"No image in {file} can be read ({why}). Give a folder of images that open.")
    notes = [
        f"Counted {named(affected)} in {file} as missing: {fault}." for fault, affected in faults.items()
    ]
    if strays:
        notes.append(f"Skipped {named(strays)} in {file}: not {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}.")
    files = usable_polars().Series([path.encode(errors="replace").decode() for path in paths])
    parts = [(IMAGE, features), (IMAGE_FILE, files), *zip(_MEASURES, measures.T, strict=True)]
    return replace(assembled(parts, str(file)), origin="images", notes=tuple(map(reading_note, notes)))
