"""What a LeRobot data set holds, and in which of its files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import read_text

MAX_FRAMES = 1_000_000
INFO, NOTES = "meta/info.json", "meta/sim2real.yaml"
STATE, IMAGES = "observation.state", "observation.images."


class Feature(BaseModel):
    dtype: str
    shape: list[int] = []
    names: Any = None
    info: dict[str, Any] | None = None

    @property
    def is_camera(self) -> bool:
        is_depth = any(v for k, v in (self.info or {}).items() if k.endswith("is_depth_map"))
        return self.dtype in ("image", "video") and not is_depth

    def column_names(self, width: int) -> list[str] | None:
        """Tools give them as a list, as lists under headings, or as a map to each one's place."""
        names = self.names
        if isinstance(names, dict):
            by_place = all(isinstance(each, int) for each in names.values())
            names = sorted(names, key=names.__getitem__) if by_place else list(names.values())
        if not isinstance(names, list):
            return None
        flat = [name for each in names for name in (each if isinstance(each, list) else [each])]
        return list(map(str, flat)) if len(flat) == width else None


class Info(BaseModel):
    codebase_version: str = "unknown"
    fps: float = Field(30, gt=0, allow_inf_nan=False)
    features: dict[str, Feature]
    chunks_size: int = Field(1000, gt=0)
    video_path: str | None = None
    storage_format: str | None = None


@dataclass(frozen=True, eq=False)
class Index:
    """(N,) for each frame, in the order of episodes and of time."""

    episodes: np.ndarray
    frames: np.ndarray  # counted from each episode's start
    times_s: np.ndarray  # likewise
    files: np.ndarray  # in `Recording.tables`
    rows: np.ndarray  # in that file

    def names(self, chosen: np.ndarray | slice = slice(None)) -> list[str]:
        pairs = zip(self.episodes[chosen].tolist(), self.frames[chosen].tolist(), strict=True)
        return [f"episode{episode:04d}_{frame:06d}" for episode, frame in pairs]


@dataclass(frozen=True, eq=False)
class Recording:
    """A data set, or the part of one that a path such as `FOLDER/front/40-49` picks."""

    root: Path
    camera: str | None = None
    episodes: range | None = None

    @classmethod
    def at(cls, path: Path) -> "Recording | None":
        """None if `path` is anything else, such as one of a data set's own files."""
        if (path / INFO).is_file():
            return cls(path)
        root = next((each for each in path.parents[:2] if (each / INFO).is_file()), None)
        if root is None or path.exists():
            return None
        picks = path.relative_to(root).parts
        spans = [found for pick in picks if (found := re.fullmatch(r"(\d+)(?:-(\d+))?", pick))]
        cameras = [pick for pick in picks if pick not in [span[0] for span in spans]]
        if len(spans) > 1 or len(cameras) > 1:
            raise Sim2RealError(
                f"{path} does not exist. After a data set's folder, a path may name one camera "
                f"and one run of episodes, as in {root / 'front' / '40-49'}."
            )
        episodes = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans]
        return cls(root, next(iter(cameras), None), next(iter(episodes), None))

    @cached_property
    def info(self) -> Info:
        try:
            return Info.model_validate_json(read_text(self.root / INFO))
        except ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f"{each}: " for each in fault["loc"])
            raise Sim2RealError(
                f"{self.root / INFO} does not describe a LeRobot data set: {where}{fault['msg']}."
            ) from None

    @cached_property
    def tables(self) -> list[Path]:
        version, storage = self.info.codebase_version, self.info.storage_format
        if not version.startswith(("v2.", "v3.")) or storage not in (None, "lerobot"):
            raise Sim2RealError(
                f"{self.root} is in LeRobot's format {storage or version}. Only v2 and v3, with "
                "Parquet files, can be read."
            )
        if not (found := self._parquet_files("data")):
            raise Sim2RealError(f"{self.root / 'data'} holds no Parquet file. Is it downloaded?")
        return found

    @cached_property
    def index(self) -> Index:
        parts, count, wanted = [], 0, self.episodes
        for number, path in enumerate(self.tables):
            episodes, frames, times = read_columns(
                path, ["episode_index", "frame_index", "timestamp"]
            )
            rows = np.arange(len(episodes))
            if wanted is not None:
                rows = rows[(wanted.start <= episodes[:, 0]) & (episodes[:, 0] < wanted.stop)]
            if (count := count + len(rows)) > MAX_FRAMES:
                raise Sim2RealError(
                    f"{self.root} is over the limit of {MAX_FRAMES:,} frames. Name fewer "
                    f"episodes, as in {self.root / '0-99'}."
                )
            found = episodes[rows, 0], frames[rows, 0], times[rows, 0], 0 * rows + number, rows
            parts.append(np.stack(found))
        values = np.concatenate(parts, axis=1)
        if not np.isfinite(values).all():
            raise Sim2RealError(f"Some rows of {self.root} have no episode, frame or timestamp.")
        values = values[:, np.lexsort(values[1::-1])]
        whole = values.astype(int)
        index = Index(whole[0], whole[1], values[2], whole[3], whole[4])
        there = set(np.unique(index.episodes).tolist())
        if (absent := next((n for n in wanted or () if n not in there), None)) is not None:
            raise Sim2RealError(f"{self.root} has no episode {absent}. They are counted from 0.")
        if not there:
            raise Sim2RealError(
                f"{self.root} has no frames{' in that run' * (wanted is not None)}."
            )
        for twice in np.flatnonzero(~np.diff(values[:2]).any(0))[:1, None]:
            raise Sim2RealError(f"{self.root} has two rows for {index.names(twice)[0]}.")
        return index

    @property
    def cameras(self) -> dict[str, str]:
        """Each camera's feature, by its short name."""
        keys = [key for key, feature in self.info.features.items() if feature.is_camera]
        return {key.removeprefix(IMAGES).removeprefix("observation."): key for key in keys}

    def column(self, key: str) -> np.ndarray:
        """A feature's (N, width) numbers, in the order of `index`."""
        index = self.index
        starts = np.flatnonzero(np.diff(index.files, prepend=-1))
        parts = [
            read_columns(self.tables[file], [key])[0][rows]
            for file, rows in zip(
                index.files[starts], np.split(index.rows, starts[1:]), strict=True
            )
        ]
        if len({part.shape[1] for part in parts}) > 1:
            raise Sim2RealError(f"In {self.root}, {key} has another length in some episodes.")
        return np.concatenate(parts)

    def clips(self, key: str) -> dict[int, tuple[Path, float, float]]:
        """Each episode's video from one camera, and the seconds that it runs from and to."""
        episodes = np.unique(self.index.episodes).tolist()
        if self.info.codebase_version.startswith("v2."):
            chunk = self.info.chunks_size
            return {
                n: (self._video(key, episode_chunk=n // chunk, episode_index=n), 0, np.inf)
                for n in episodes
            }
        ends = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        columns = ["episode_index", *(f"videos/{key}/{end}" for end in ends)]
        clips = {
            int(n): (self._video(key, chunk_index=int(chunk), file_index=int(file)), start, end)
            for path in self._parquet_files("meta/episodes")
            for n, chunk, file, start, end in np.hstack(read_columns(path, columns))
            if np.isfinite(n + chunk + file + start + end)
        }
        for n in sorted(set(episodes) - set(clips))[:1]:
            raise Sim2RealError(
                f"{self.root / 'meta/episodes'} does not say where the video of episode {n} is. "
                "Was the recording interrupted?"
            )
        return clips

    def _video(self, key: str, **numbers: int) -> Path:
        try:
            return self.root / str(self.info.video_path).format(video_key=key, **numbers)
        except (LookupError, ValueError, AttributeError, TypeError):
            raise Sim2RealError(f"{self.root / INFO} has a video_path that fits no file.") from None

    def _parquet_files(self, folder: str) -> list[Path]:
        return sorted((self.root / folder).glob("*/[!.]*.parquet"))


def unreadable(path: Path, error: Exception) -> Sim2RealError:
    """The likeliest cause of a data set's file not opening."""
    if not path.is_file():
        return Sim2RealError(f"{path} is missing. Is it downloaded?")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            return Sim2RealError(f"{path} is a Git LFS pointer. Run `git lfs pull`.")
    return Sim2RealError(f"Cannot read {path}, which may be cut short: {error}")


@contextmanager
def parquet_file(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    """A `ParquetFile` that has those columns."""
    import pyarrow.parquet

    try:
        # Not a Python file: Arrow's threads may let go of one as Python exits, which aborts it.
        with pyarrow.OSFile(os.fsencode(path)) as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            for name in set(columns) - set(file.schema_arrow.names):
                raise Sim2RealError(f"{path} has no column {name}.")
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise unreadable(path, error) from None


def read_columns(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    """Each as (rows, width) floats, where an empty cell is NaN."""
    import pyarrow.compute

    with parquet_file(path, names) as file:
        table, found = file.read(names, use_threads=False), []
    for name in names:
        column, width = table[name], 1
        try:
            if column.type.num_fields:
                lengths = pyarrow.compute.list_value_length(column).unique().to_pylist()
                (width,), column = lengths or [1], pyarrow.compute.list_flatten(column)
            found.append(column.to_numpy().astype(float).reshape(len(table), width))
        except (pyarrow.ArrowException, ValueError, TypeError):
            raise Sim2RealError(f"In {path}, {name} is not as many numbers in each row.") from None
    return found
