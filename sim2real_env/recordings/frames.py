"""Some of one camera's frames, from videos or from images in the Parquet files."""

import io
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.recordings.layout import Recording, parquet_file, unreadable


def video_frames(recording: Recording, key: str, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """The (H, W, 3) RGB image of each `chosen` frame of the index."""
    clips, index, slack_s = recording.clips(key), recording.index, 0.5 / recording.info.fps
    wanted = []
    for episode, time_s in zip(index.episodes[chosen], index.times_s[chosen], strict=True):
        path, start_s, end_s = clips[episode]
        if start_s + time_s > end_s - slack_s:  # what comes next in the file is another episode
            raise Sim2RealError(f"In {path}, episode {episode} has fewer frames than rows.")
        wanted.append((path, start_s + time_s))
    for path in dict(wanted):  # now, and not when an hour's work has reached it
        if not path.is_file():
            raise unreadable(path, FileNotFoundError())
    for path, group in groupby(wanted, lambda each: each[0]):
        yield from _decoded(path, [time_s for _, time_s in group], slack_s)


def _decoded(path: Path, times_s: list[float], slack_s: float) -> Iterator[np.ndarray]:
    """PyAV, because OpenCV cannot seek to an exact time and some of its builds lack AV1."""
    import av

    try:
        with path.open("rb") as file, av.open(file, "r") as video:
            stream = video.streams.video[0]
            # A seek lands on the key frame before, so it pays only beyond the longest such run.
            now_s, run_s = -np.inf, 2 * slack_s
            for time_s in times_s:
                if sought := not 0 < time_s - now_s < run_s + slack_s:
                    video.seek(int((time_s + slack_s / 2) / (stream.time_base or 1)), stream=stream)
                    frames = video.decode(stream)
                for frame in frames:
                    if (now_s := frame.time or 0) > time_s - slack_s:
                        break
                    run_s = max(run_s, time_s - now_s) if sought else run_s
                if not abs(now_s - time_s) < slack_s:
                    raise Sim2RealError(
                        f"{path} has no frame at {time_s:.3f} s, where the data set has a row. "
                        "Is it cut short?"
                    )
                yield frame.to_ndarray(format="rgb24")
    except (av.FFmpegError, OSError, IndexError) as error:
        raise unreadable(path, error) from None


def image_files(recording: Recording, key: str, chosen: np.ndarray) -> Iterator[io.BytesIO | Path]:
    """The PNG or JPEG of each `chosen` frame. Only the row groups that hold one are read."""
    index = recording.index
    for number, group in groupby(chosen, index.files.__getitem__):
        with parquet_file(path := recording.tables[number], [key]) as file:
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            starts, rows = np.cumsum([0, *sizes]), index.rows[list(group)]
            holders = starts.searchsorted(rows, "right") - 1
            for holder, pairs in groupby(zip(holders, rows, strict=True), lambda pair: pair[0]):
                cells = file.read_row_group(holder, [key], use_threads=False)[key]
                for _, row in pairs:
                    match cells[row - starts[holder]].as_py():
                        case {"bytes": bytes(data)}:
                            yield io.BytesIO(data)
                        case {"path": str(name)}:
                            yield recording.root / name
                        case _:
                            raise Sim2RealError(f"Row {row} of {path} has no image in {key}.")
