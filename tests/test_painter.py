"""Frames are painted at the size asked for, alike by both composers, and from the state alone."""

from dataclasses import replace

import cv2
import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim2real_env
from harness.cells import random_states
from sim2real_env.render import Painter, context
from sim2real_env.render.composing import backdrop_at
from sim2real_env.rig import States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import sample_lights

LARGE = (640, 480)


def lit_states(rig, count):
    states = random_states(rig, count)
    states.lights[1:] = sample_lights(count - 1, np.random.default_rng(0))
    return states


def on_black(translator, size=None):
    """White parts on a black backdrop of that size, so that a frame shows only its outlines."""
    appearance = translator.appearance
    return replace(
        appearance,
        backdrop=resize(0 * appearance.backdrop, size or translator.size),
        textures=np.full_like(appearance.textures, 255),
        gain=np.full(3, 50.0),
    )


def test_a_large_frames_outlines_are_within_a_pixel_of_the_parts(translator):
    sharp = type(translator)(translator.rig, on_black(translator), {})
    state = random_states(sharp.rig, 1)
    shown, square = sim2real_env.Renderer(sharp.rig, LARGE).labels(state)[0], np.ones((3, 3), "u1")
    frame = sharp.camera(LARGE)(state)[0, ..., 1]
    np.testing.assert_array_equal(frame > 0, cv2.dilate(shown, square) > 0)
    assert (frame[cv2.erode(shown, square) > 0] == 255).all()


def test_every_interface_paints_at_the_size_asked_for(translator):
    size, options = (400, 300), {"image_size": (400, 300)}
    paint = Painter(translator.rig, translator.appearance, size)
    rig = translator.rig.with_camera(translator.rig.camera.resized(size))
    env = gymnasium.make("TritonXArmReach-v0", translator=translator, **options)
    image, wanted = env.reset(seed=0)[0]["image"], paint(env.unwrapped.current_state())[0]
    np.testing.assert_array_equal(image, wanted)
    envs = gymnasium.make_vec("TritonXArmReach-v0", 1, translator=translator, **options)
    np.testing.assert_array_equal(envs.reset(seed=0)[0]["image"][0], wanted)
    large = type(translator)(rig, translator.appearance, {})
    wrapped = sim2real_env.TranslateObservation(
        sim2real_env.envs.CellEnv("reach", rig, render_mode="rgb_array"), large, **options
    )
    np.testing.assert_array_equal(wrapped.reset(seed=0)[0]["image"], wanted)
    np.testing.assert_array_equal(wrapped.render(), wanted)


@pytest.mark.parametrize(("photos", "size"), [((320, 240), LARGE), ((64, 48), (192, 144))])
def test_light_from_a_smaller_picture_stays_on_its_own_part(translator, monkeypatch, photos, size):
    monkeypatch.setattr(context, "is_software", lambda: True)
    appearance = replace(translator.appearance, backdrop=resize(translator.backdrop, photos))
    painter, states = Painter(translator.rig, appearance, size), lit_states(translator.rig, 3)
    states.object_poses[1:] = states.object_poses[0]
    frames, (at_every_pixel, scenes) = painter(states), painter.with_depths(states)
    gaps, labels = np.abs(frames.astype(int) - at_every_pixel).max(-1), scenes[..., 2].astype("u1")
    square = np.ones((3, 3), "u1")
    edges = np.stack([cv2.morphologyEx(each, cv2.MORPH_GRADIENT, square) for each in labels]) > 0
    assert not gaps[~edges & (labels == 0)].any()
    assert 0 < gaps[~edges & (labels > 0)].mean() < 3
    assert gaps[edges].mean() < 5
    one = painter(states[2])  # over a kept copy of the still parts
    for row in (2, 1, 2):
        last = painter(states[row])
    np.testing.assert_array_equal(last, one)


def test_an_enlarged_backdrop_loses_the_cameras_blur(translator):
    x, y = np.meshgrid(np.arange(640), np.arange(480))
    scene = np.dstack([128 + 60 * np.sin(x / 2.2) + 60 * np.sin(y / 3)] * 3)

    def photo(size):
        return cv2.GaussianBlur(resize(scene, size), (0, 0), 0.66)

    small = photo((320, 240)).round().astype(np.uint8)
    enlarged = backdrop_at(replace(translator.appearance, backdrop=small, blur=0.66**2), LARGE)
    plain = cv2.resize(small, LARGE, interpolation=cv2.INTER_LANCZOS4)
    ours, theirs = (np.abs(each - photo(LARGE)).mean() for each in (enlarged, plain))
    assert ours < 0.6 * theirs


def test_a_translator_of_large_photos_casts_the_same_shadows(translator):
    rig, state, frames = translator.rig, random_states(translator.rig, 1), []
    for photo_size in (LARGE, (1280, 960)):
        grey = np.full((*photo_size[::-1], 3), 200, np.uint8)
        painter = Painter(rig, replace(translator.appearance, backdrop=grey), LARGE)
        frame, scene = painter.with_depths(state)
        frames.append(frame[0][cv2.dilate(scene[0, ..., 2].copy(), np.ones((3, 3))) == 0])
    assert frames[0].min() < 150
    np.testing.assert_array_equal(*frames)


@pytest.mark.parametrize("size", [(128, 128), (320, 240)])
def test_opencv_composes_as_the_shader_does(translator, monkeypatch, size):
    states, frames = lit_states(translator.rig, 6), []
    states.object_poses[2] = np.nan
    for is_software in (True, False):
        monkeypatch.setattr(context, "is_software", lambda answer=is_software: answer)
        frames.append(translator.camera(size)(states).astype(int))
    gaps = np.abs(frames[0] - frames[1])
    assert 0 < gaps.mean() < 0.3
    assert np.percentile(gaps, 99.9) <= 3


def test_a_frame_without_parts_is_the_backdrop(translator):
    nothing = np.full((1, len(translator.rig.parts), 4, 4), np.nan)
    np.testing.assert_array_equal(translator.camera()(nothing)[0], translator.backdrop)
    large = backdrop_at(translator.appearance, LARGE)
    np.testing.assert_array_equal(translator.camera(LARGE)(nothing)[0], large)


@pytest.fixture(scope="module")
def used_and_first_frames(translator):
    """Each of two arm poses, layouts and lights with each, and its frame from a new camera."""
    two, bits = lit_states(translator.rig, 2), np.indices((2, 2, 2)).reshape(3, -1)
    states = States(two.joints[bits[0]], two.object_poses[bits[1]], two.lights[bits[2]])
    firsts = [translator.camera((96, 96))(states[row]) for row in range(8)]
    return translator.camera((96, 96)), states, firsts


@settings(max_examples=20)
@given(draws=st.lists(st.tuples(st.integers(0, 7), st.sampled_from(range(6))), min_size=8))
def test_a_frame_depends_on_nothing_drawn_before(used_and_first_frames, draws):
    used, states, firsts = used_and_first_frames
    between = [used.smooth, used.with_normals, used.shading.features, lambda s: used(s[[0, 0]])]
    for row, other in draws:
        np.testing.assert_array_equal(used(states[row]), firsts[row])
        if other < len(between):
            between[other](states[7 - row])
