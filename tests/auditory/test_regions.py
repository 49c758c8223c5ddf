import numpy as np
import pytest
import torch
from scipy import ndimage

from cochsep.auditory.regions import label_regions, region_heights, run_lengths, touches
from tests.signals import noise


@pytest.mark.parametrize("threshold", [-0.6, -0.2, 0.3, 9.0])
def test_regions_equal_scipys(threshold):
    marked = noise(3, 40, 30) > threshold
    labels = label_regions(marked)
    for ours, heights, plane in zip(
        labels.numpy(), region_heights(labels).numpy(), marked, strict=True
    ):
        theirs, count = ndimage.label(plane)
        assert (
            len(set(zip(ours.flat, theirs.flat, strict=True))) == len(np.unique(ours)) == count + 1
        )
        spans = [0] + [rows.stop - rows.start for rows, _ in ndimage.find_objects(theirs)]
        np.testing.assert_array_equal(heights, np.array(spans)[theirs])


def test_touching_regions_are_those_that_a_dilation_meets():
    marked, other = noise(1, 20, 20) > 0.5, noise(1, 20, 20, seed=1) > 2
    theirs, _ = ndimage.label(marked[0])
    expected = np.isin(theirs, theirs[ndimage.binary_dilation(other[0])]) & (theirs > 0)
    np.testing.assert_array_equal(touches(label_regions(marked), other)[0], expected)


def test_run_lengths():
    assert run_lengths(torch.tensor([1, 1, 0, 1, 0, 0, 1, 1, 1]) > 0).tolist() == [
        2,
        2,
        0,
        1,
        0,
        0,
        3,
        3,
        3,
    ]
