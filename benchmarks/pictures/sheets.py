"""Captioned panels, laid out in rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

RIGHT, WRONG, NEUTRAL = "#1b6e2d", "#b3261e", "#37474f"
FONT = ImageFont.load_default(16)
_WIDTH, _GAP, _BAR = 960, 6, 26


@dataclass(frozen=True)
class Panel:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    caption: str
    colour: str = NEUTRAL


Sheet = list[list[Panel]]


def right(image: np.ndarray, caption: str) -> Panel:
    return Panel(image, f"Right: {caption}", RIGHT)


def wrong(image: np.ndarray, caption: str) -> Panel:
    return Panel(image, f"Wrong: {caption}", WRONG)


def _row(panels: list[Panel]) -> np.ndarray:
    """The panels at one height, which is such that they fill the sheet's width."""
    aspects = np.array([panel.image.shape[1] / panel.image.shape[0] for panel in panels])
    height = int((_WIDTH - _GAP * (len(panels) - 1)) / aspects.sum())
    row, left = Image.new("RGB", (_WIDTH, _BAR + height + _GAP), "white"), 0
    for panel, width in zip(panels, (aspects * height).astype(int).tolist(), strict=True):
        if FONT.getlength(panel.caption) > width - _GAP:
            raise ValueError(f"{panel.caption!r} is too long for its panel.")
        row.paste(panel.colour, (left, 0, left + width, _BAR))
        ImageDraw.Draw(row).text((left + _GAP, _BAR / 2), panel.caption, "white", FONT, "lm")
        scaled = Image.fromarray(panel.image).resize((width, height), Image.Resampling.LANCZOS)
        row.paste(scaled, (left, _BAR))
        left += width + _GAP
    return np.asarray(row)


def write_sheet(path: Path, sheet: Sheet) -> None:
    picture = Image.fromarray(np.vstack([_row(panels) for panels in sheet])[:-_GAP])
    path.parent.mkdir(exist_ok=True)
    picture.save(path, quality=76, subsampling=0, optimize=True)
