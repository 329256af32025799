import numpy as np
import pytest

from nital.errors import NitalError
from nital.io.labels import infer_phase_mapping, infer_training_mapping, normalise_phase_labels, read_label_image
from nital.io.pyramid import write_pyramid
from nital.io.writing import write_labels


def build_labels(percent_by_value):
    """Vertical bands of these values and widths."""
    return np.tile(np.repeat(list(percent_by_value), list(percent_by_value.values())).astype(np.uint8), (20, 1))


def get_percentages(labels, class_count):
    """Of the excluded pixels, then of each class."""
    return (100 * np.bincount(labels.ravel(), minlength=class_count + 1) // labels.size).tolist()


@pytest.mark.parametrize(
    ("stored", "names", "expected"),
    [
        ({0: 30, 1: 50, 2: 20}, "abc", [0, 30, 50, 20]),
        ({0: 30, 1: 50, 2: 20}, "ab", [30, 50, 20]),
        ({0: 30, 1: 50, 2: 20}, "", [30, 50, 20]),
        ({0: 2, 1: 78, 2: 20}, "abc", [2, 78, 20, 0]),
        ({1: 80, 3: 20}, "abc", [0, 80, 0, 20]),
        ({0: 30, 1: 40, 2: 20, 255: 10}, "abc", [10, 30, 40, 20]),
        ({0: 25, 255: 75}, "", [0, 75, 25]),
        ({0: 25, 1: 75}, "", [0, 75, 25]),
        ({0: 25, 255: 75}, "a", [0, 75, 25]),
        ({0: 1, 255: 99}, "ab", [0, 1, 99]),
        ({85: 50, 170: 30, 255: 20}, "", [0, 50, 30, 20]),
        ({0: 50, 127: 30, 255: 20}, "abc", [0, 50, 30, 20]),
        ({0: 10, 85: 40, 170: 30, 255: 20}, "abc", [10, 40, 30, 20]),
        ({85: 80, 255: 20}, "abc", [0, 80, 0, 20]),
    ],
)
def test_phase_values(stored, names, expected):
    labels, _ = normalise_phase_labels(build_labels(stored), list(names))
    assert get_percentages(labels, len(names)) == expected


@pytest.mark.parametrize(
    ("stored", "names", "cause"),
    [
        ({0: 30, 1: 50, 2: 20}, "abcd", "ambiguous with 4 class names"),
        ({0: 30, 255: 70}, "abc", "2 label values"),
        ({1: 30, 2: 50, 3: 20}, "ab", "from 0 to 2, found 3"),
        (dict.fromkeys(range(1, 51), 2), "", "measure grains"),
    ],
)
def test_ambiguous_phase_values_are_refused(stored, names, cause):
    with pytest.raises(NitalError, match=cause):
        normalise_phase_labels(build_labels(stored), list(names))


def test_zeros_under_the_picture_are_an_info_bar():
    labels = build_labels({1: 60, 2: 40})
    labels[-4:] = 0
    assert get_percentages(normalise_phase_labels(labels, list("abc"))[0], 3) == [20, 48, 32, 0]


@pytest.mark.parametrize("values", [(0, 1, 2), (85, 170, 255)])
def test_a_field_that_lacks_a_phase_is_read_like_the_others(values):
    fields = [build_labels({values[0]: 70, values[1]: 30}), build_labels({values[1]: 60, values[2]: 40})]
    mapping = infer_phase_mapping(fields, list("abc"))
    found = [get_percentages(normalise_phase_labels(field, list("abc"), mapping=mapping)[0], 3) for field in fields]
    assert found == [[0, 70, 30, 0], [0, 0, 60, 40]]
    assert f"{values[0]} as a" in mapping.notes[0]


@pytest.mark.parametrize("write", [write_labels, write_pyramid])
@pytest.mark.parametrize("simulated", [False, True])
def test_own_label_files_keep_zero_excluded_and_the_simulated_mark(tmp_path, write, simulated):
    stored = build_labels({0: 30, 1: 50, 2: 20})
    write(path := tmp_path / "a.tif", stored, simulated=simulated)
    image = read_label_image(path)
    assert image.simulated == simulated
    assert np.array_equal(normalise_phase_labels(image.pixels, list("abc"), image.valid)[0], stored)
    assert infer_phase_mapping([path], list("abc")).values == (1, 2, 3)
    with pytest.raises(NitalError, match="mix nital's numbering"):
        infer_phase_mapping([path, stored], list("abc"))


@pytest.mark.parametrize(
    ("stored", "names", "expected"),
    [
        ({5: 1, 10: 2, 255: 97}, "", [97, 1, 2]),
        ({5: 1, 10: 2, 255: 97}, "ab", [97, 1, 2]),
        ({1: 1, 2: 2, 255: 97}, "", [97, 1, 2]),
        ({0: 1, 1: 2, 255: 97}, "ab", [97, 1, 2]),
        ({0: 1, 128: 2, 255: 97}, "", [97, 1, 2]),
        ({0: 97, 1: 1, 2: 2}, "abc", [97, 1, 2, 0]),
        ({0: 97, 127: 1, 255: 2}, "", [97, 1, 2]),
        ({0: 30, 1: 50, 2: 20}, "abc", [0, 30, 50, 20]),
        ({0: 90, 255: 10}, "ab", [0, 90, 10]),
        ({85: 10, 170: 30, 255: 60}, "", [0, 10, 30, 60]),
    ],
)
def test_training_values(stored, names, expected):
    labels = build_labels(stored)
    mapping = infer_training_mapping([labels], list(names))
    assert get_percentages(mapping.apply(labels), len(mapping.class_names)) == expected
