import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import sim2real_env
from harness.cells import POSE, REACH, random_states
from sim2real_env import (
    Sim2RealError,
    States,
    fit,
    load_translator,
    locate,
    read_table,
    training,
    write_table,
)
from sim2real_env.fitting.cameras import Shots, with_states
from sim2real_env.fitting.yaw import align_yaws
from sim2real_env.photos import Photos, read_photo, write_picture
from sim2real_env.render import Painter, Shading
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.rig.sampling import alike_by_y
from sim2real_env.rig.states import turned, upright_poses, wrap
from sim2real_env.translate.lamp import find_lamp
from sim2real_env.translate.paired import PairedFit
from tests.tabletop import BLUE, GREEN, RED, layouts, painted, photos_of, rig_with


@pytest.fixture(scope="module")
def few_photos(tmp_path_factory):
    """With their joint log beside them."""
    (folder := tmp_path_factory.mktemp("capture") / "photos").mkdir()
    shutil.copy(POSE / "joints.csv", folder.with_suffix(".csv"))
    for path in sorted((POSE / "train").iterdir())[:20]:
        shutil.copy(path, folder)
    return folder


def error_on_val(translator, folder):
    table = read_table(folder / "val.csv", translator.rig)
    photos = Photos.open(folder / "val").load(translator.rig.camera, (160, 120), 99)[1]
    shown = sim2real_env.Renderer(translator.rig, (160, 120)).labels(table.states) > 0
    return (
        ((translator.still_camera((160, 120))(table.states) / 255 - photos / 255) ** 2)[shown]
    ).mean()


def test_a_short_fit_reads_the_log_beside_its_photos_and_its_file_gives_the_same_frames(
    few_photos, tmp_path
):
    fitted = fit(POSE / "rig.yaml", few_photos, tmp_path / "t", steps=100)
    logged = read_table(POSE / "joints.csv", fitted.rig).states.joints[:20]
    np.testing.assert_array_equal(fitted.record["states"]["joints"], logged)
    assert error_on_val(fitted, POSE) < 3e-3
    state = fitted.rig.states()
    np.testing.assert_array_equal(
        load_translator(tmp_path / "t").camera()(state), fitted.camera()(state)
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t", "t.preview.png"]
    with pytest.raises(Sim2RealError, match="already exists"):
        fit(POSE / "rig.yaml", few_photos, tmp_path / "t")


def test_a_camera_that_is_not_where_the_rig_says_is_refused_before_any_fitting(tmp_path):
    rig = sim2real_env.load_rig(REACH / "rig.yaml")
    pose = rig.camera.camera_to_base.copy()
    pose[:3, 3] += 0.02 * pose[:3, 0]
    moved = rig.with_camera(replace(rig.camera, camera_to_base=pose))
    with pytest.raises(
        Sim2RealError, match=r"about (1[6-9]|2[0-4]) mm from where the rig's camera"
    ):
        fit(moved, REACH / "train", tmp_path / "t", states=REACH / "joints.csv", steps=1)
    assert not list(tmp_path.iterdir())


def test_photos_of_1280_by_720_are_fitted_at_that_size(translator, tmp_path):
    lens = np.array([[1100, 0, 640], [0, 1100, 360], [0, 0, 1.0]])
    rig = translator.rig.with_camera(replace(translator.rig.camera, size=(1280, 720), matrix=lens))
    rig, stripes = replace(rig, parts=rig.links), np.zeros((720, 1280, 3), np.uint8)
    stripes[:, ::2] = 40  # at half the size, these would be one grey
    paint = Painter(rig, plain_appearance(rig, stripes + 100))
    states = rig.states(random_states(translator.rig, 4).joints)
    for row, photo in enumerate(paint(states, plain_palettes(rig, 4))):
        write_picture(tmp_path / f"photos/{row}.png", photo)
    write_table(tmp_path / "photos.csv", rig, [f"{row}.png" for row in range(4)], states.joints)
    fitted = fit(rig, tmp_path / "photos", steps=2)
    assert fitted.size == (1280, 720)
    bottom = fitted.camera()(states[0])[0, -20:].astype(int)
    assert np.median(bottom[:, ::2] - bottom[:, 1::2]) > 30


def test_the_shader_paints_what_the_trainer_learned(translator):
    rig, states = translator.rig, random_states(translator.rig, 4)
    job = PairedFit(rig, translator.camera()(states), states, translator.appearance.lamp)
    training.Run().train("test", job, 40)
    appearance = replace(job.appearance(), blur=0)
    scene, features, _ = (
        each[0] for each in Shading(rig, None, appearance.lamp).features(states[0])
    )
    shown, count = scene[..., 2] > 0, np.count_nonzero(scene[..., 2])
    inputs = [
        torch.from_numpy(x).to(job.device) for x in (scene[shown, 2].astype(int), features[shown])
    ]
    expected = 255 * job.model(job._data["points"][:count], *inputs)[1].detach().cpu().numpy()
    assert np.median(np.abs(Painter(rig, appearance)(states[0])[0][shown] - expected)) < 2


def test_the_lamp_is_found_from_its_shadows(translator):
    states = random_states(translator.rig, 12)
    true, found = (
        translator.appearance.lamp,
        find_lamp(translator.rig, translator.camera()(states), states),
    )
    a, b = (lamp.position - [0.45, 0, 0] for lamp in (true, found))
    assert np.degrees(np.arccos(a @ b / np.linalg.norm(a) / np.linalg.norm(b))) < 8


class Line(training.Job):
    def __init__(self, fail_at=None, fail=None):
        self.model = training.seeded(0, lambda: torch.nn.Linear(2, 1))
        self.optimisers = [torch.optim.Adam(self.model.parameters(), 0.1)]
        self.steps, self._fail_at, self._fail = 0, fail_at, fail

    def step(self, progress, rng):
        self.steps += 1
        loss = self.model(torch.from_numpy(rng.random((4, 2), np.float32))).square().mean()
        training.descend(
            self.optimisers[0], self._fail(loss) if self.steps == self._fail_at else loss
        )
        return {"loss": loss}


def kill(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("fail", "error"), [(kill, KeyboardInterrupt), (lambda loss: loss * np.nan, Sim2RealError)]
)
def test_training_carries_on_from_the_last_good_state(tmp_path, monkeypatch, fail, error):
    monkeypatch.setattr(training, "SAVE_EVERY_S", 0)
    whole, resumed = Line(), Line()
    training.Run().train("line", whole, 20)
    with pytest.raises(error):
        training.Run(tmp_path / "out", "inputs").train("line", Line(12, fail), 20)
    training.Run(tmp_path / "out", "inputs").train("line", resumed, 20)
    assert resumed.steps == 9
    torch.testing.assert_close(resumed.model.weight, whole.model.weight)
    training.Run(tmp_path / "out", "other inputs").train("line", other := Line(), 20)
    assert other.steps == 20


def test_yaws_are_aligned_from_a_scramble(translator):
    rig, states = translator.rig, random_states(translator.rig, 40)
    scramble = np.random.default_rng(0).uniform(-np.pi, np.pi, (40, 5)) * [1, 0, 1, 1, 0]
    start = rig.states(
        states.joints, turned(states.planar, scramble, np.array([p.centroid for p in rig.objects]))
    )
    aligned = align_yaws(rig, translator.appearance, translator.camera()(states), start)
    agreement = np.abs(np.exp(1j * wrap(aligned.planar - states.planar)[..., 2]).mean(0))
    assert agreement[[1, 4]].min() > 0.95
    assert np.median(agreement[[0, 2, 3]]) > 0.75


def test_self_pairing_asks_about_twins_then_finds_all_and_sets_a_spoilt_photo_aside(
    tmp_path, monkeypatch
):
    # The declared shapes are true here, and learning them would take most of the time.
    monkeypatch.setattr("sim2real_env.fitting.reshaping.shows_shape", lambda outlines: False)
    cube, balls = "box: [0.05, 0.05, 0.05]", "sphere: 0.022, count: 2"
    rig = rig_with(tmp_path, a=cube, b=cube, ball=balls)
    cell, states, new = painted(rig, RED, BLUE, GREEN, GREEN), layouts(rig, 24), layouts(rig, 5, 1)
    new.object_poses[0, 3] = np.nan
    photos = photos_of(cell, states)
    cv2.circle(photos[5], (100, 95), 22, (220, 170, 140), -1)
    for folder, images in (("photos", photos), ("new", photos_of(cell, new))):
        for index, photo in enumerate(images):
            write_picture(tmp_path / folder / f"{index}.png", photo)

    with pytest.raises(Sim2RealError, match=r"Shape cannot tell 'a' from 'b'.*t\.preview\.png"):
        fit(rig, tmp_path / "photos", tmp_path / "t", steps=160)
    assert read_photo(tmp_path / "t.preview.png").shape == (192, 576, 3)
    rig = rig_with(tmp_path, a=f"{cube}, colour: blue", b=cube, ball=balls)
    fitted = fit(rig, tmp_path / "photos", tmp_path / "t", steps=160)
    found = States(**fitted.record["states"]).positions
    found = np.take_along_axis(found, alike_by_y(rig, found[..., 1])[..., None], 1)
    errors_m = np.linalg.norm(found - states.positions[:, [1, 0, 2, 3]], axis=-1)
    assert np.median(errors_m, axis=0).max() < 0.002
    aside = [entry["photo"] for entry in fitted.record["set_aside"]]
    assert "5.png" in aside
    assert len(aside) < 5
    np.testing.assert_allclose(*fitted.appearance.textures[-2:].astype(int), atol=2)

    located = locate(rig, tmp_path / "new", fitted).states
    errors_m = np.abs(located.positions - new.positions[:, [1, 0, 2, 3]]).max(-1)
    assert not located.present[0, 3]
    assert located.present.sum() >= 18  # of 19; after so short a fit, one may be declined
    assert errors_m[located.present].max() < 0.005


def test_other_cameras_give_a_translator_for_one_that_took_no_photos(translator, tmp_path):
    rig, states = translator.rig, random_states(translator.rig, 6)
    plain = rig.with_camera(rig.camera.resized((160, 120)))

    # A chequered table, whose picture from any camera is known.
    def backdrop(camera):
        pixels = np.dstack(np.meshgrid(np.arange(160), np.arange(120)))
        squares = (camera.on_plane(pixels)[..., :2] // 0.15).sum(-1) % 2
        return np.dstack([70 + 90 * squares] * 3).astype(np.uint8)

    def photos(camera):
        appearance = replace(translator.appearance, backdrop=backdrop(camera))
        return Painter(rig.with_camera(camera), appearance)(states)

    cameras = {}
    for name, turn, gain in (("a", -0.3, 1), ("b", 0.3, 0.7)):
        about_the_objects = upright_poses(
            turned(np.zeros(3), np.array(turn), np.array([0.45, 0, 0]))
        )
        cameras[name] = replace(
            plain.camera, camera_to_base=about_the_objects @ rig.camera.camera_to_base
        )
        for row, photo in enumerate(photos(cameras[name])):
            write_picture(
                tmp_path / "photos" / name / f"{row}.png", (gain * photo).astype(np.uint8)
            )
    write_table(
        tmp_path / "s.csv", rig, [f"{n}.png" for n in range(6)], states.joints, states.planar
    )
    cell = replace(plain, cameras=plain.cameras | cameras, table=np.array([[-9.0, -9], [9, 9]]))
    fitted = fit(cell, tmp_path / "photos", states=tmp_path / "s.csv", steps=60)
    misses = np.abs(fitted.camera()(states).astype(int) - photos(plain.camera)).mean(-1)
    assert fitted.rig.camera is plain.camera
    assert np.percentile(misses, 75) < 8
    assert misses[sim2real_env.Renderer(plain).labels(states) > 0].mean() < 20
    with pytest.raises(Sim2RealError, match="'a' needs its photos in"):
        fit(cell, REACH / "train")


def test_without_a_table_other_cameras_photos_take_their_namesakes_states(rig):
    states, photos = random_states(rig, 3), np.full((3, 24, 32, 3), 90, np.uint8)
    lead = Shots("front", ["a.jpg", "b.jpg", "c.jpg"], photos)
    other = Shots("side", ["C.PNG", "z.png", "a.png"], photos)
    kept, found = with_states(other, lead, states, None)
    np.testing.assert_array_equal(found.planar, states.planar[[2, 0]])
    assert kept.names == ["C.PNG", "a.png"]
    with pytest.raises(Sim2RealError, match="same names"):
        with_states(replace(other, names=["x", "y", "z"]), lead, states, None)
