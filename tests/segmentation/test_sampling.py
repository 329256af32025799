import numpy as np
import pytest

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.learning.validation import split_group_folds
from nital.segmentation.examples import Example
from nital.segmentation.sampling import sample_pixels


def example(*counts):
    labels = np.zeros(6000, np.uint8)
    labels[: sum(counts)] = np.repeat(np.arange(1, len(counts) + 1), counts)
    labels = np.random.default_rng(0).permutation(labels).reshape(60, 100)
    return Example(Micrograph(np.zeros((60, 100), np.uint8)), labels)


def test_each_class_is_spread_evenly_over_its_images():
    examples = [example(5000, 10), example(0, 0), example(20, 30), example(900, 0)]
    sample = sample_pixels(examples, 2, per_class=100)
    assert np.bincount(sample.images[sample.classes == 0]).tolist() == [40, 0, 20, 40]
    assert np.bincount(sample.images[sample.classes == 1]).tolist() == [10, 0, 30]
    assert np.bincount(sample.classes, sample.weights).tolist() == pytest.approx([5920, 40])
    assert sample.holds_out_whole_images
    for index, part in sample.iter_images():
        found = examples[index].labels[sample.rows[part], sample.columns[part]]
        np.testing.assert_array_equal(found, sample.classes[part] + 1)
    np.testing.assert_array_equal(sample.rows, sample_pixels(examples, 2, per_class=100).rows)


@pytest.mark.parametrize("examples", [[example(300, 300)], [example(300, 0), example(0, 300)]])
def test_an_image_that_alone_shows_a_class_is_held_out_by_regions(examples):
    sample = sample_pixels(examples, 2)
    assert not sample.holds_out_whole_images
    assert sum(len(test) for _, test in split_group_folds(sample.groups, sample.classes, 6)) == 600


def test_one_class_is_refused():
    with pytest.raises(NitalError, match="two classes or more, but found 1"):
        sample_pixels([example(10, 0)], 2)
