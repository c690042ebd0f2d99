"""Opening a video, and telling from its container whether the file was cut short."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import cv2

_MATROSKA = b"\x1a\x45\xdf\xa3"
_SYNC = b"G"  # starts every packet of a transport stream


def opencv_path(path: Path) -> Any:
    """In full, as FFmpeg reads "a:b" as a protocol; as bytes, as text that is not UTF-8 crashes."""
    return os.fsencode(path.absolute())


def open_video(path: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(opencv_path(path))


def is_cut_short(path: Path) -> bool:
    """Whether an AVI, MP4, Matroska or transport stream ends before it says that it does.

    FFmpeg reads such a file without a fault, and often reports the shorter length as the true one.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(4 * 192)
        if head[:4] == b"RIFF":
            return _riff_overruns(file, size)
        if head[4:8] == b"ftyp":
            return _boxes_overrun(file, size)
        if head[:4] == _MATROSKA:
            return _elements_overrun(file, size)
    for start, packet in ((0, 188), (4, 192)):  # camcorders put a time before each packet
        if head[start::packet][:4] == _SYNC * 4:
            return size % packet != 0
    return False


def _riff_overruns(file: BinaryIO, size: int) -> bool:
    """A long AVI is a row of RIFF chunks. A recorder that was killed leaves one's length at 0."""
    end = file.seek(0)
    while (head := file.read(8))[:4] == b"RIFF":
        if not (length := int.from_bytes(head[4:], "little")):
            return True
        end = file.seek(length, os.SEEK_CUR)
    return end > size


def _boxes_overrun(file: BinaryIO, size: int) -> bool:
    """A recorder that was killed never wrote the `moov` box, which indexes the frames."""
    end, indexed = 0, False
    while end + 8 <= size:
        file.seek(end)
        head = file.read(16)
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length
        indexed |= head[4:8] == b"moov"
        if length < 8 or not head[4:8].isalnum():  # the last box, or a phone's own trailer
            break
        end += length
    return end > size or not indexed


def _elements_overrun(file: BinaryIO, size: int) -> bool:
    """An EBML element of unknown length, as live recorders write, is entered and not skipped."""
    end = 0
    while end < size:
        file.seek(end)
        head = file.read(16).ljust(16, b"\x01")
        id_width = 9 - head[0].bit_length()  # a number's leading zeros give its width
        width = 9 - head[id_width].bit_length()
        if id_width > 4 or width > 8:  # padding after the last element
            return False
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[id_width : id_width + width]) & unknown
        end += id_width + width + (0 if length == unknown else length)
    return end > size
