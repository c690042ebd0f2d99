import sys
from pathlib import Path

import gymnasium
import huggingface_hub
import numpy as np
import pytest
import torch

import sim2real_env
from harness.cells import POSE, REACH
from sim2real_env import Sim2RealError, Unpaired, fit
from sim2real_env.baselines import unpaired
from sim2real_env.baselines.losses import hinge_gan, patch_nce
from sim2real_env.baselines.methods import METHODS
from sim2real_env.baselines.networks import InstanceNorm
from sim2real_env.baselines.vgg import Vgg
from sim2real_env.photos import read_photo
from sim2real_env.render import context
from sim2real_env.training import seeded

ABLATIONS = ("none", "no-consistency", "no-texture", "raster-texture")


@pytest.mark.parametrize(
    ("name", "ablation"),
    [("triton-paper", each) for each in ABLATIONS]
    + [(each, "none") for each in ("cyclegan", "cut", "casnet")],
)
def test_an_unpaired_translator_works_wherever_a_translator_does(
    name, ablation, small_vgg, tmp_path, monkeypatch
):
    monkeypatch.setattr(unpaired, "_SCENES", 8)
    method = Unpaired(name, 4, 64, ablation=ablation, backbone=str(small_vgg))
    fitted = fit(POSE / "rig.yaml", POSE / "val", tmp_path / "t", method=method, steps=2)
    if name == "triton-paper":
        assert ("consistency" in fitted.record["curves"]) == (
            ablation in ("none", "raster-texture")
        )
    env = gymnasium.make("TritonXArmPose-v0", translator=tmp_path / "t")
    image, poses = env.reset(seed=0)[0]["image"], env.unwrapped.current_state()
    np.testing.assert_array_equal(image, fitted.camera((128, 128))(poses)[0])
    assert image[16:112].std() > 0
    scene = sim2real_env.Renderer(fitted.rig, (128, 128)).scenes(poses)[0]
    if name == "casnet":  # UVL alone gives it an unlit render
        assert (fitted.translate(scene) != fitted.translate(0 * scene)).any()
    else:
        np.testing.assert_array_equal(fitted.translate(scene), image)
    if name in ("cut", "casnet"):
        assert sim2real_env.train(fitted.rig, fitted, "pose", steps=1).task == "pose"


@pytest.mark.parametrize("name", METHODS)
def test_a_step_trains_every_layer_of_the_generators_and_critics(name, small_vgg):
    rng, settings = np.random.default_rng(0), Unpaired(name, 4, 64, backbone=str(small_vgg))
    sources, photos = rng.random((2, 2, 64, 64, 3), np.float32)
    sources[..., 2] = sources[..., 2].round()
    job = seeded(0, lambda: METHODS[name](settings, 2, sources, np.uint8(255 * photos)))
    layers = {key: value for key, value in job.model.named_parameters() if value.ndim > 1}
    before = {key: value.detach().clone() for key, value in layers.items()}
    job.step(0.0, rng)
    assert len(layers) > 20
    assert [key for key, value in layers.items() if torch.equal(value, before[key])] == []


def test_instance_norm_has_the_right_gradient_for_one_channels_last_image():
    x, upstream = (
        torch.randn(1, 8, 6, 6, generator=torch.Generator().manual_seed(seed)).contiguous(
            memory_format=torch.channels_last
        )
        for seed in (0, 1)
    )
    variance, mean = torch.var_mean(x.requires_grad_(), (2, 3), correction=0, keepdim=True)
    expected = torch.autograd.grad((x - mean) / (variance + 1e-5).sqrt(), x, upstream)
    torch.testing.assert_close(torch.autograd.grad(InstanceNorm(8)(x), x, upstream), expected)


def test_patch_nce_rewards_matching_places_and_spares_the_keys():
    keys = torch.eye(4)[None].requires_grad_()
    assert patch_nce(keys.detach(), keys) < 1e-3 < 10 < patch_nce(keys.detach().roll(1, 1), keys)
    assert not patch_nce(keys.detach(), keys).requires_grad


def test_the_hinge_ignores_scores_beyond_its_margin():
    scores = [torch.tensor([2.0, 0.0])]
    assert (hinge_gan(scores, True), hinge_gan(scores, False)) == (0.5, 2)


def test_a_backbone_comes_from_the_hub_or_a_folder(small_vgg, tmp_path, monkeypatch):
    def download(name, file):
        if name != "someone/vgg":
            raise OSError
        return small_vgg / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    features = Vgg("someone/vgg")(torch.zeros(1, 3, 32, 32), ["1_1", "3_3", "4_1"])
    assert [each.shape[-1] for each in features] == [32, 8, 4]
    with pytest.raises(Sim2RealError, match="could not be fetched"):
        Vgg("nobody/vgg")
    with pytest.raises(Sim2RealError, match="missing or damaged"):
        Vgg(str(tmp_path))


def test_two_folders_and_no_rig(data, tmp_path):
    cube = data / "real_cube"
    fitted = fit(
        None,
        cube / "photos",
        tmp_path / "t",
        scenes=cube / "scenes",
        method=Unpaired(width=4, height=64),
        steps=2,
    )
    assert fitted.labels.tolist() == [0, 255]
    written = sim2real_env.translate_scenes(tmp_path / "t", cube / "scenes", tmp_path / "fakes")
    assert (len(written), read_photo(written[0]).shape) == (25, (566, 812, 3))
    with pytest.raises(Sim2RealError, match="has no rig"):
        sim2real_env.train(REACH / "rig.yaml", tmp_path / "t", "reach")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_worker_forked_after_the_parent_ran_the_network_does_not_hang():
    if not context.is_software():
        pytest.skip("a GPU does not survive a fork")
    translator = sim2real_env.load_translator(
        Path(__file__).parent / "formats/v1/triton-paper.safetensors"
    )
    options = {"translator": translator, "image_size": 256}
    expected = gymnasium.make("TritonXArmPose-v0", **options).reset(seed=0)[0]["image"]
    forked = gymnasium.make_vec("TritonXArmPose-v0", 1, "async", {"context": "fork"}, **options)
    try:
        forked.reset_async(seed=0)
        assert np.abs(forked.reset_wait(60)[0]["image"][0].astype(int) - expected).max() <= 1
    finally:
        forked.close(terminate=True)
