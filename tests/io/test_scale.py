import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration.objectives import save_objective
from nital.io.calibration.scale import Scale, resolve_objective
from nital.io.labels import read_label_image
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph


@pytest.fixture(params=["file", "Micrograph", "labels"])
def read_calibrated(request, tmp_path, picture):
    """Reads an input whose own scale is 1 µm per pixel."""
    tifffile.imwrite(path := tmp_path / "a.tif", picture, ome=True, metadata={"PhysicalSizeX": 1})
    source = Micrograph(picture, pixel_size_um=1) if request.param == "Micrograph" else path
    read = read_label_image if request.param == "labels" else read_micrograph
    return lambda *arguments, **scales: read(source, *arguments, **scales)


@pytest.fixture
def barred(picture):
    """A picture with a scale bar of 100 pixels."""
    draw = ImageDraw.Draw(image := Image.fromarray(picture.copy()))
    draw.rectangle((200, 220, 299, 224), 255)
    draw.text((220, 195), "50 um", 255, ImageFont.load_default(18))
    return np.array(image)


def test_precedence_and_overrides(read_calibrated):
    default, options = Scale(4, "project"), ReadOptions(pixel_size_um=2)
    image = read_calibrated(default_scale=default)
    assert (image.pixel_size_um, image.warnings) == (1, ())
    image = read_calibrated(options, default_scale=default)
    (warning,) = image.warnings
    assert image.pixel_size_um == 2
    assert "is 2 µm" in warning and "overrides 1 " in warning
    image = read_calibrated(options, image_scale=Scale(3, "drawn"), default_scale=default)
    assert (image.pixel_size_um, image.scale_source) == (3, "drawn")
    assert ["overrides 2 " in image.warnings[0], "overrides 1 " in image.warnings[1]] == [True, True]


def test_the_default_applies_to_an_image_without_a_scale(picture):
    for source in (picture, Micrograph(picture)):
        image = read_micrograph(source, default_scale=Scale(4, "project"))
        assert (image.pixel_size_um, image.scale_source, image.warnings) == (4, "project", ())


def test_an_image_without_a_bar_keeps_its_own_scale(read_calibrated):
    image = read_calibrated(ReadOptions(scale_bar="50um"))
    assert image.pixel_size_um == 1
    assert "not applied" in image.warnings[0]


def test_a_pixel_size_must_agree_with_the_scale_bar(barred, picture):
    assert read_micrograph(barred, ReadOptions(pixel_size_um=0.5, scale_bar="50um")).pixel_size_um == 0.5
    with pytest.raises(NitalError, match=r"--pixel-size 0.6 conflicts .* \(0.5 µm per pixel\)"):
        read_micrograph(barred, ReadOptions(pixel_size_um=0.6, scale_bar="50um"))
    with pytest.raises(NitalError, match="found none"):
        read_micrograph(picture, ReadOptions(pixel_size_um=0.5, scale_bar="50um"))


def test_an_objective_is_checked_and_embedded_once(tmp_path, picture):
    path = save_objective("20x", 0.5, 320, 240, path=tmp_path / "o.toml")
    options = ReadOptions(objective="20x", objectives_file=path)
    with pytest.raises(NitalError, match=r"--pixel-size 2 conflicts with --objective 20x \(0.5"):
        resolve_objective(options.copy_with(pixel_size_um=2))
    with pytest.raises(NitalError, match="no objective '5x'"):
        resolve_objective(options.copy_with(pixel_size_um=2, objective="5x"))
    resolved = pickle.loads(pickle.dumps(resolve_objective(options)))
    save_objective("20x", 2.0, 320, 240, path=path)
    assert read_micrograph(picture, resolved).pixel_size_um == 0.5
    assert resolved.model_dump() == options.model_dump()
