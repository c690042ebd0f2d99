"""Small LeRobot data sets, laid out as LeRobot 0.3.3 (v2.1) and 0.7.1 (v3.0) write them."""

import io
import json
import os
from pathlib import Path

import av
import numpy as np
import pyarrow
import pyarrow.parquet
from PIL import Image

FPS = 30


def write_set(
    root: Path,
    state: np.ndarray,
    names: object,
    lengths: list[int],
    cameras: dict[str, np.ndarray],
    version: str = "v3.0",
    codec: str | None = "libsvtav1",
    key_frame_every: int = 2,
) -> Path:
    """(N, D) `state` and each camera's (N, H, W, 3) frames, which without a codec are PNGs.

    In v3, two episodes share each file.
    """
    old, starts = version.startswith("v2"), np.cumsum([0, *lengths])
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    frames, files = np.arange(len(state)) - starts[episodes], episodes // (1 if old else 2)
    keys = {f"observation.images.{name}": photos for name, photos in cameras.items()}
    flat = pyarrow.array(np.ravel(state).astype("f4"))
    columns = {
        "observation.state": pyarrow.FixedSizeListArray.from_arrays(flat, state.shape[1]),
        "timestamp": (frames / FPS).astype("f4"),
        "frame_index": frames,
        "episode_index": episodes,
    } | {key: list(map(_png, photos)) for key, photos in keys.items() if codec is None}
    table = pyarrow.table(columns)
    video_path = (
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        if old
        else "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    )
    for n in np.unique(files):
        name = f"episode_{n:06d}" if old else f"file-{n:03d}"
        path = _new(root / f"data/chunk-000/{name}.parquet")
        pyarrow.parquet.write_table(table.filter(files == n), path, row_group_size=max(lengths))
        for key, photos in keys.items() if codec else ():
            places = {"episode_chunk": 0, "episode_index": n, "chunk_index": 0, "file_index": n}
            path = _new(root / video_path.format(video_key=key, **places))
            _write_video(path, photos[files == n], codec, key_frame_every)
    if not old:
        numbers = np.arange(len(lengths))
        start_s = (starts[:-1] - starts[numbers // 2 * 2]) / FPS
        clip = {"chunk_index": 0 * numbers, "file_index": numbers // 2, "from_timestamp": start_s}
        clip["to_timestamp"] = start_s + np.array(lengths) / FPS
        index = {f"videos/{key}/{name}": each for key in keys for name, each in clip.items()}
        path = _new(root / "meta/episodes/chunk-000/file-000.parquet")
        pyarrow.parquet.write_table(pyarrow.table({"episode_index": numbers} | index), path)
    features = {key: {"dtype": "video" if codec else "image"} for key in keys}
    features["observation.state"] = {"dtype": "float32", "shape": state.shape[1:], "names": names}
    info = {"codebase_version": version, "fps": FPS, "video_path": video_path, "features": features}
    _new(root / "meta/info.json").write_text(json.dumps(info))
    return root


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _png(photo: np.ndarray) -> dict[str, object]:
    Image.fromarray(photo).save(data := io.BytesIO(), "png", compress_level=1)
    return {"bytes": data.getvalue(), "path": "frame.png"}


def _write_video(path: Path, photos: np.ndarray, codec: str, key_frame_every: int) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # only its errors
    preset = "12" if codec == "libsvtav1" else "veryfast"
    with av.open(str(path), "w") as video:
        options, (height, width) = {"g": str(key_frame_every), "preset": preset}, photos.shape[1:3]
        stream = video.add_stream(codec, FPS, options, width=width, height=height)
        for photo in photos:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(photo))))
        video.mux(stream.encode())
