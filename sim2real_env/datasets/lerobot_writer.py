"""Writing LeRobot's format v3.0: Parquet tables, a video for each camera, and their index."""

import json
from pathlib import Path
from typing import Any

import av
import gymnasium
import numpy as np
import pyarrow
import pyarrow.parquet

from sim2real_env.datasets import statistics
from sim2real_env.datasets.episodes import Episode
from sim2real_env.datasets.features import LeRobotObservation, arm_in_view, arm_names, task_of
from sim2real_env.errors import Sim2RealError
from sim2real_env.recordings.layout import INFO, NOTES, STATE

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_IN_A_CHUNK = 1000
# LeRobot matches times to 0.1 ms in single precision, which fails in much longer videos.
_SECONDS_IN_A_FILE = 500
# At 128 pixels a side an object is a few across, and the usual 4:2:0 would smear its colour.
_CODEC, _PIXELS = "h264", "yuv444p"
_ENCODING = {"crf": "14", "g": "2", "preset": "veryfast"}  # a trainer seeks to every frame
_DEMONSTRATOR = "demonstrator.state"


class LeRobotWriter:
    def __init__(self, folder: Path, env: gymnasium.Env, fps: float | None) -> None:
        if fps is None or not (fps >= 1 and float(fps).is_integer()):
            raise Sim2RealError(
                "LeRobot needs a whole number of steps a second, and this environment "
                f"{'does not state its own' if fps is None else f'has {fps:g}'}. Pass --fps."
            )
        self._folder, self._fps, self._env = folder, int(fps), LeRobotObservation(env)
        self._names = self._env.names | {
            "action": [f"action.{n}" for n in range(np.prod(env.action_space.shape or 1))]
        }
        if (task := task_of(env)) and task.unknown == "joints":
            self._names[_DEMONSTRATOR] = arm_names(self._env.rig)
        spaces: Any = self._env.observation_space
        self._shapes = {key: box.shape for key, box in spaces.items() if key not in self._names}
        self._counts = {key: np.zeros((3, 256), int) for key in self._shapes}
        self._columns: list[dict[str, np.ndarray]] = []  # each episode's
        self._rows: list[dict[str, Any]] = []  # likewise, of the index
        self._tasks: dict[str, int] = {}
        self._frames, self._files, self._frames_in_file = 0, 0, 0
        self._table: Any = None
        self._videos: dict[str, Any] = {}

    def observe(self, observation: Any) -> dict[str, np.ndarray]:
        frame = self._env.observation(observation)
        if _DEMONSTRATOR in self._names:
            frame[_DEMONSTRATOR] = arm_in_view(self._env, self._env.rig)
        return frame

    def add(self, episode: Episode) -> None:
        columns, length = self._columns_of(episode), len(episode.actions)
        table = pyarrow.table({key: _arrow(values) for key, values in columns.items()})
        if self._table is None:
            self._open(table.schema)
        self._table.write_table(table)
        row = {"episode_index": len(self._rows), "tasks": [episode.instruction], "length": length}
        row |= {"dataset_from_index": self._frames, "dataset_to_index": self._frames + length}
        row |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        row |= {f"data/{name}": number for name, number in self._place.items()}
        stats = {key: statistics.of_vectors(values) for key, values in columns.items()}
        start, end = self._frames_in_file, self._frames_in_file + length
        span = {"from_timestamp": start / self._fps, "to_timestamp": end / self._fps}
        for key, video in self._videos.items():
            photos = [each[key] for each in episode.observations[:length]]
            _encode(video, photos, start)
            counts = np.sum([statistics.histograms(photo) for photo in photos], axis=0)
            self._counts[key] += counts
            stats[key] = statistics.of_photos(counts, length)
            row |= {f"videos/{key}/{name}": value for name, value in (self._place | span).items()}
        row |= {f"stats/{key}/{name}": v for key, each in stats.items() for name, v in each.items()}
        self._rows.append(row)
        self._columns.append(columns)
        self._frames, self._frames_in_file = self._frames + length, end
        if end >= _SECONDS_IN_A_FILE * self._fps:
            self.close()

    def finish(self) -> None:
        self.close()
        stats = {
            key: statistics.of_photos(each, self._frames) for key, each in self._counts.items()
        }
        for key in self._columns[0]:
            stats[key] = statistics.of_vectors(np.concatenate([e[key] for e in self._columns]))
        for name, content in ((INFO, self._info()), ("meta/stats.json", stats)):
            self._new(name).write_text(json.dumps(content, indent=2), "utf-8")
        in_view = _DEMONSTRATOR if _DEMONSTRATOR in self._names else STATE
        self._new(NOTES).write_text(f"state: {in_view}\nangles: radians\n", "utf-8")
        for name, table in (
            ("meta/episodes/chunk-000/file-000.parquet", pyarrow.Table.from_pylist(self._rows)),
            ("meta/tasks.parquet", _tasks_table(self._tasks)),
        ):
            pyarrow.parquet.write_table(table, self._new(name))

    def close(self) -> None:
        table, videos = self._table, self._videos
        self._table, self._videos, self._frames_in_file = None, {}, 0
        if table is not None:
            table.close()
        for video in videos.values():
            with video:
                video.mux(video.streams.video[0].encode())

    def _columns_of(self, episode: Episode) -> dict[str, np.ndarray]:
        """A row has an observation, the action taken there, and what followed."""
        steps = np.arange(len(episode.actions))
        seen = [key for key in self._names if key != "action"]
        task = self._tasks.setdefault(episode.instruction, len(self._tasks))
        return {
            **{key: np.array([o[key] for o in episode.observations[:-1]], "f4") for key in seen},
            "action": np.array(episode.actions, "f4"),
            "next.reward": np.array(episode.rewards, "f4"),
            "next.success": np.array(episode.successes),
            "next.done": steps == steps[-1],
            "timestamp": (steps / self._fps).astype("f4"),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self._rows)),
            "index": self._frames + steps,
            "task_index": np.full_like(steps, task),
        }

    def _open(self, schema: Any) -> None:
        chunk, file = divmod(self._files, _FILES_IN_A_CHUNK)
        self._place, self._files = {"chunk_index": chunk, "file_index": file}, self._files + 1
        self._table = pyarrow.parquet.ParquetWriter(
            self._new(_DATA_PATH.format(**self._place)), schema
        )
        for key, (height, width, _) in self._shapes.items():
            path = self._new(_VIDEO_PATH.format(video_key=key, **self._place))
            self._videos[key] = av.open(str(path), "w")
            self._videos[key].add_stream(
                _CODEC, self._fps, dict(_ENCODING), width=width, height=height, pix_fmt=_PIXELS
            )

    def _new(self, name: str) -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _info(self) -> dict[str, Any]:
        features: dict[str, dict[str, Any]] = {}
        for key, shape in self._shapes.items():
            video = dict(zip(("height", "width", "channels"), shape, strict=True))
            features[key] = {"dtype": "video", "shape": shape, "names": list(video)}
            video |= {"codec": _CODEC, "pix_fmt": _PIXELS, "fps": self._fps, "is_depth_map": False}
            features[key]["info"] = {f"video.{name}": value for name, value in video.items()}
            features[key]["info"]["has_audio"] = False
        for key, values in self._columns[0].items():
            shape, names = values.shape[1:] or (1,), self._names.get(key)
            features[key] = {"dtype": values.dtype.name, "shape": shape, "names": names}
        return {
            "codebase_version": "v3.0",
            "robot_type": self._env.rig.model,
            "total_episodes": len(self._rows),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_IN_A_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._fps,
            "splits": {"train": f"0:{len(self._rows)}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH,
            "features": features,
        }


def _arrow(values: np.ndarray) -> Any:
    """LeRobot keeps a feature of one number as that number, and not as a list."""
    flat = pyarrow.array(values.ravel())
    width = values[0].size
    return flat if width == 1 else pyarrow.FixedSizeListArray.from_arrays(flat, width)


def _encode(video: Any, photos: list[np.ndarray], start: int) -> None:
    for number, photo in enumerate(photos, start):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(photo), "rgb24")
        frame.pts = number
        if number == start:  # so that LeRobot's tools can cut episodes apart
            frame.pict_type = av.video.frame.PictureType.I
        video.mux(video.streams.video[0].encode(frame))


def _tasks_table(tasks: dict[str, int]) -> Any:
    """LeRobot reads it with pandas, and needs the text to come back as the frame's index."""
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": n, "field_name": n, "pandas_type": pandas, "numpy_type": numpy, "metadata": None}
        for n, (pandas, numpy) in types.items()
    ]
    layout = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    table = {"task_index": list(tasks.values()), "task": list(tasks)}
    return pyarrow.table(table, metadata={"pandas": json.dumps(layout)})
