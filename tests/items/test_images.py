import base64
import io
import re

import corpus
import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from tolerances import assert_uniform

import discrepant as dt
from discrepant._sources import images
from discrepant._sources.source import as_frame

QUICK = {"n_resamples": 199, "rng": 0, "n_jobs": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real(rng, tmp_path):
    return corpus.folder(tmp_path / "real", corpus.pictures(rng, 100))


def measured(folder):
    frame = as_frame(folder, "x")
    return {name: own for name, own in zip(frame.names, frame.columns, strict=True) if "[" not in name}


def test_a_new_shape_is_shown_on_the_page(rng, real, tmp_path, cli):
    made = corpus.folder(
        tmp_path / "made", [corpus.picture(rng, "cross") for _ in range(20)] + corpus.pictures(rng, 80)
    )
    (made / "README.md").write_text("notes")
    run = cli("compare", real, made, "--seed", 0, "--resamples", 199, "--report", tmp_path / "page.html")
    assert run.stdout.startswith("The samples differ") and "Skipped 'README.md'" in run.stdout
    assert "5 compared: 4 numbers, 1 image" in run.stdout
    source, number = re.search(
        r'<img src="data:image/png;base64,(.*?)" alt="(\d+).png"', (tmp_path / "page.html").read_text()
    ).groups()
    shown = Image.open(io.BytesIO(base64.b64decode(source))).convert("L")
    assert int(number) < 20 and shown.tobytes() == Image.open(made / f"{number}.png").tobytes()


@pytest.mark.parametrize(
    ("fault", "column"),
    [
        (lambda image: image.filter(ImageFilter.GaussianBlur(1.5)), "sharpness"),
        (ImageOps.invert, "brightness"),
        (lambda image: image.resize((48, 32)), "width"),
    ],
)
def test_a_fault_is_named_by_its_measurement(rng, real, tmp_path, fault, column):
    made = corpus.folder(
        tmp_path / "made", [*map(fault, corpus.pictures(rng, 25)), *corpus.pictures(rng, 75)]
    )
    result = dt.compare(real, made, **QUICK)
    assert column in [each.name for each in result.columns if each.reject]
    assert all(int(re.search(r"(\d+).png$", path)[1]) < 25 for path in result.segments[0].examples[:3])


def test_one_picture_measures_the_same_however_it_is_saved(rng, tmp_path):
    image = corpus.picture(rng, "cross").crop((0, 0, 32, 20))
    wide = Image.fromarray(np.asarray(image).astype(np.uint16) * 257)
    folder = corpus.folder(tmp_path / "a", [image, image.convert("RGBA"), image.convert("P"), wide])
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.PNG", exif=exif)
    (folder / "inner").mkdir()
    image.convert("CMYK").save(folder / "inner" / "print.tiff")
    frame = as_frame(folder, "x")
    numbers = np.array([column for column in frame.columns if isinstance(column, np.ndarray)])
    np.testing.assert_allclose(numbers, numbers[:, [0] * 6], atol=1e-6)
    own = measured(folder)
    assert (own["width"][0], own["height"][0]) == (32, 20)
    assert own["brightness"][0] == pytest.approx(np.asarray(image).mean() / 255)


def test_damaged_and_enormous_images_are_named(real, monkeypatch):
    (real / "3.png").write_bytes((real / "3.png").read_bytes()[:60])
    Image.new("1", (2000, 2000)).save(real / "5.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 10**6)
    damaged, enormous = dt.compare(real, real, **QUICK).notes[:2]
    assert re.search("'3.png'.*damaged", damaged) and re.search("'5.png'.*1,000,000 pixels", enormous)
    assert np.flatnonzero(np.isnan(measured(real)["width"])).tolist() == [3, 5]


def test_a_folder_with_no_readable_image_is_refused(tmp_path):
    (tmp_path / "a.jpg").write_text("not an image")
    with pytest.raises(dt.InputError, match=r"No image in .*'a\.jpg': damaged"):
        dt.compare(tmp_path, tmp_path)


def test_a_function_gets_batches_of_colour_images(rng, real, tmp_path):
    made, calls = corpus.folder(tmp_path / "made", [corpus.picture(rng, "cross") for _ in range(40)]), []

    def constant(some):
        calls.append([image.mode for image in some])
        return np.ones((len(some), 7))

    result = dt.compare(real, made, embed=constant, **QUICK)
    assert max(map(len, calls)) == 32 and [mode for call in calls for mode in call] == ["RGB"] * 140
    assert next(column for column in result.columns if column.name == "image").pvalue == 1


def test_the_level_holds(rng, real):
    frame = as_frame(real, "x")
    halves = (rng.permutation(100)[:30].reshape(2, -1) for _ in range(30))
    assert_uniform(
        [dt.compare(frame.take(x), frame.take(y), n_resamples=39, rng=rng).pvalue for x, y in halves]
    )
