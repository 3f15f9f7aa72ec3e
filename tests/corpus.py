"""Made-up texts and images on a few topics."""

import numpy as np
from PIL import Image, ImageDraw

FILLERS = ["please", "the", "my", "today", "again", "why", "is", "not", "can", "you", "help", "with", "still"]
TOPICS = {
    "delivery": ["parcel", "courier", "delivery", "tracking", "doorstep", "shipment", "warehouse"],
    "billing": ["invoice", "payment", "charged", "receipt", "billing", "discount", "voucher"],
    "sizes": ["jacket", "sleeves", "smaller", "fitting", "collar", "trousers", "waist"],
    "login": ["password", "locked", "username", "reset", "verification", "captcha", "logout"],
}
USUAL = ["delivery", "billing", "sizes"]


def texts(rng, topics):
    """A text on each of the topics."""
    words = ([*rng.choice(TOPICS[topic], 3), *rng.choice(FILLERS, rng.integers(3, 8))] for topic in topics)
    return [" ".join(rng.permutation(own)) for own in words]


def usual(rng, count):
    return texts(rng, rng.choice(USUAL, count))


def in_chinese_script(lines):
    """Each word as two characters, with no spaces."""
    words = [*FILLERS, *(word for own in TOPICS.values() for word in own)]
    pairs = {word: chr(0x4E00 + 2 * i) + chr(0x4E01 + 2 * i) for i, word in enumerate(words)}
    return ["".join(pairs[word] for word in line.split()) for line in lines], pairs


def picture(rng, shape):
    """A "disc", "box" or "cross" of a random size and shade."""
    image = Image.new("L", (32, 32), int(rng.integers(40)))
    (x, y), r, shade = rng.integers(13, 19, 2).tolist(), int(rng.integers(7, 12)), int(rng.integers(150, 256))
    draw = ImageDraw.Draw(image)
    if shape == "cross":
        draw.line([x - r, y - r, x + r, y + r], shade, 6)
        draw.line([x - r, y + r, x + r, y - r], shade, 6)
    else:
        (draw.ellipse if shape == "disc" else draw.rectangle)([x - r, y - r, x + r, y + r], shade)
    return image


def folder(path, images):
    path.mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(path / f"{number}.png")
    return path


def pictures(rng, count):
    return [picture(rng, shape) for shape in rng.choice(["disc", "box"], count)]


def unit_vectors(rng, clusters, width=48):
    centres = np.random.default_rng(0).normal(size=(10, width))
    vectors = centres[clusters] + rng.normal(size=(len(clusters), width))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
