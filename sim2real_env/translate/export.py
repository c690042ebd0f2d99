"""Writing folders of frames: from a state table, or from a folder of scenes."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sim2real_env.drawing import scene_picture
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.progress import counted
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig, read_table
from sim2real_env.rig.table import photo_stem
from sim2real_env.translate.scene_files import list_scenes, read_scene, write_scene
from sim2real_env.translate.translator import Translator, load_translator


def _outputs(names: Sequence[str], out: PathLike, suffix: str, overwrite: bool) -> list[Path]:
    stems = [photo_stem(name) for name in names]
    stem, count = Counter(stem.casefold() for stem in stems).most_common(1)[0]
    if count > 1:
        raise Sim2RealError(f"{count} inputs would all be written as {stem}{suffix}. Rename them.")
    return [check_output(Path(out) / f"{stem}{suffix}", overwrite) for stem in stems]


def render_states(
    rig: Rig | PathLike,
    states: PathLike,
    out: PathLike,
    *,
    translator: Translator | PathLike | None = None,
    labels: bool = False,
    exr: bool = False,
    camera: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write one picture a row, named by its photo's stem, that overlays that photo.

    It is 8-bit labels with `labels`, and the float scene with `exr`; both have the shapes and UV
    layout of `translator` if one is given. Otherwise it is the translator's fake photo, or UVL in
    false colour. `camera` names one of the rig's cameras, by default the first.
    """
    if labels and exr:
        raise Sim2RealError("Choose labels or exr, not both. A scene's third channel is its label.")
    rig, fitted = load_rig(rig), None if translator is None else load_translator(translator)
    table, paint = read_table(states, rig), None
    if camera is not None:
        rig = rig.through(camera)
    if fitted is not None:
        if (labels or exr) and camera is not None:  # its shapes hold from any camera
            rig = fitted.adopt(rig.with_camera(fitted.rig.camera)).with_camera(rig.camera)
        else:
            fitted = fitted.facing(rig)
            rig = fitted.adopt(rig)
        paint = None if labels or exr else fitted.still_camera(rig.camera.size)
    paths = _outputs(table.photos, out, ".exr" if exr else ".png", overwrite)
    renderer = Renderer(rig)
    for row, path in enumerate(counted(paths, "rendering")):
        state = table.states[row]
        if exr:
            write_scene(path, renderer.scenes(state)[0])
        elif paint:
            write_picture(path, paint(state)[0])
        elif labels:
            write_picture(path, renderer.labels(state)[0])
        else:
            write_picture(path, scene_picture(renderer.scenes(state)[0], len(rig.parts)))
    return paths


def translate_scenes(
    translator: Translator | PathLike, scenes: PathLike, out: PathLike, *, overwrite: bool = False
) -> list[Path]:
    """Write a fake photo for each 8-bit, 16-bit or EXR scene in a folder."""
    fitted, files = load_translator(translator), list_scenes(scenes)
    if Path(out).resolve() == Path(scenes).resolve():
        raise Sim2RealError("Write the fake photos to another folder than the scenes'.")
    paths = _outputs([file.name for file in files], out, ".png", overwrite)
    for file, path in zip(counted(files, "translating"), paths, strict=True):
        scene = read_scene(file)
        try:
            write_picture(path, fitted.translate(scene))
        except Sim2RealError as error:
            raise Sim2RealError(f"{file}: {error}") from None
    return paths
