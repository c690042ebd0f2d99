"""Several cameras, depth and labels in observations."""

import pickle
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from harness.cells import with_wrist_view
from sim2real_env import Renderer, Sim2RealError

RED, BLUE = [200, 40, 40], [40, 40, 200]


@pytest.fixture(scope="module")
def both(translator):
    """The shipped translator, and a wrist camera to which the table is red and all else blue."""
    return with_wrist_view(translator, RED, BLUE)


def make(both, name="TritonXArmReach-v0", **options):
    cell = {"rig": both.rig} if "UVL" in name else {"translator": both}
    return gymnasium.make(name, image_size=(48, 36), light="usual", **cell, **options).unwrapped


@pytest.mark.parametrize("name", ["TritonXArmReach-v0", "XArmReachUVL-v0"])
def test_each_camera_has_its_own_keys_and_the_first_keeps_image(both, name):
    env = make(both, name, cameras=["wrist", "camera"], modalities=["depth", "labels"])
    check_env(env, skip_render_check=True)
    seen = pickle.loads(pickle.dumps(env.views)).one(env.current_state())
    assert len(seen) == 6
    for camera, suffix in (("wrist", ""), ("camera", "_camera")):
        alone = make(both, name, camera=camera).views.one(env.current_state())
        np.testing.assert_array_equal(seen[f"image{suffix}"], alone.pop("image"))
        assert not alone
        labels = Renderer(env.rig.through(camera), (48, 36)).labels(env.current_state())
        np.testing.assert_array_equal(seen[f"labels{suffix}"][..., 0], labels[0])


@pytest.mark.parametrize("camera", ["camera", "wrist"])
def test_depth_has_the_table_as_well_as_the_parts(both, camera):
    env = make(both, cameras=camera, modalities=("labels", "depth"))
    seen = env.reset(seed=1, options={"joints": env.rig.home + 0.1})[0]
    lens = env.rig.camera.resized((48, 36)).placed(env.rig.poses(env.current_state())[0])
    heights = (lens.position + lens.pixel_rays * seen["depth"])[..., 2:]
    table, objects = (
        (seen["labels"] == 0) & (seen["depth"] > 0),
        seen["labels"] > len(env.rig.links),
    )
    assert table.mean() > 0.5
    assert np.abs(heights[table]).max() < 1e-4
    assert 0.02 < heights[objects].max() < env.rig.tallest_m + 0.005


def test_a_wrist_camera_sees_the_table_end_and_shadows_fall_on_it(both):
    joints = both.rig.home - np.array([0, 0, 0, 0, 0, 0.9, 0])
    env = make(both, cameras="wrist", modalities=("labels", "depth"))
    seen = env.reset(seed=1, options={"joints": joints})[0]
    bare, on_table = seen["labels"][..., 0] == 0, seen["depth"][..., 0] > 0
    red = seen["image"][..., 0] > seen["image"][..., 2]
    assert 0.1 < on_table.mean() < 0.9
    assert (red == on_table)[bare].mean() > 0.97
    assert (env.reset(seed=1)[0]["image"][..., 0] < 0.9 * RED[0]).mean() > 0.1


@pytest.mark.parametrize("helpers", [0, 1])
def test_a_vector_environment_draws_what_single_ones_do(both, helpers):
    options = {"cameras": ["camera", "wrist"], "modalities": "depth"}
    envs = gymnasium.make_vec(
        "TritonXArmReach-v0", 2, translator=both, image_size=(48, 36), helpers=helpers, **options
    )
    seen = envs.reset(seed=4, options={"light": "usual"})[0]
    envs.close()
    assert seen in envs.observation_space
    for key, value in make(both, **options).reset(seed=5)[0].items():
        assert (np.abs(seen[key][1].astype(float) - value) > 2).mean() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cameras": ["camera", "top"]}, "cameras are camera, wrist, not 'top'"),
        ({"cameras": []}, "at least one"),
        ({"cameras": ["wrist", "wrist"]}, "each once"),
        ({"cameras": 0}, "a name or a list"),
        ({"cameras": ["wrist"], "camera": "wrist"}, "not both"),
        ({"modalities": ["normals"]}, "not 'normals'"),
    ],
)
def test_bad_options_are_named(both, options, message):
    with pytest.raises(Sim2RealError, match=message):
        make(both, **options)


def test_a_camera_that_the_translator_lacks_or_that_has_moved_is_refused(both, translator):
    options = {"cameras": ["camera", "wrist"]}
    with pytest.raises(Sim2RealError, match="paints camera, and not the camera 'wrist'"):
        make(translator, rig=both.rig, **options)
    wrist = both.rig.cameras["wrist"]
    mount = replace(wrist.mount, camera_to_part=wrist.mount.camera_to_part + 0.003 * np.eye(4, k=3))
    moved = replace(both.rig, cameras=both.rig.cameras | {"wrist": replace(wrist, mount=mount)})
    with pytest.raises(Sim2RealError, match=r"differs by 3\.0 mm"):
        make(both, rig=moved, **options)
