"""What is left of the photos once everything that moves has gone."""

import cv2
import numpy as np
import pytest

from sim2real_env.translate.backdrop import median_backdrop


def table():
    image = np.full((120, 160, 3), 170, np.uint8)
    return cv2.rectangle(image, (10, 10), (150, 110), (40, 200, 40), 2)


def test_a_thing_that_never_leaves_its_place_leaves_no_ghost():
    photos = np.stack([table() for _ in range(30)])
    for index, photo in enumerate(photos):
        cv2.circle(photo, (65 + index, 50 + index // 2), 25, (60, 50, 40), -1)
    assert np.abs(np.median(photos, 0) - table()).max() > 100
    assert np.abs(median_backdrop(photos).astype(int) - table()).max() < 20


def test_what_stands_still_keeps_every_pixel():
    photos = np.stack([table() for _ in range(30)])
    for index, photo in enumerate(photos):
        cv2.circle(photo, (5 * index, 60), 8, (60, 50, 40), -1)
    assert np.array_equal(median_backdrop(photos), table())


@pytest.mark.parametrize("count", [2, 4, 10])
def test_a_few_noisy_photos_of_a_bare_table_give_that_table(count):
    photos = np.random.default_rng(0).normal(120, 4, (count, 120, 160, 3)).astype(np.uint8)
    assert np.abs(cv2.blur(median_backdrop(photos), (9, 9)) - 120.0).max() < 6
