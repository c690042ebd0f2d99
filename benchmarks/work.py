"""A folder of commands' outputs, each made once and kept with what it cost."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]
SPLITS = ("val", "crowded", "evening", "toppled", "bumped")


@dataclass(frozen=True)
class Work:
    folder: Path
    on_made: Callable[[str, Figures], None] = lambda name, cost: None

    def make(self, name: str, *arguments: object) -> Path:
        """Run `sim2real ARGUMENTS --out NAME`, unless that output exists."""
        out = self.folder / name
        if not out.exists():
            self.run(name, "sim2real_env.cli", *arguments, "--out", out)
        return out

    def run(self, name: str, module: str, *arguments: object) -> None:
        """Run a module in a process of its own, and keep its times and peak memory under `name`."""
        command = [sys.executable, "-m", module, *map(str, arguments)]
        started, process = time.monotonic(), subprocess.Popen(command, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed")
        cost = {
            "seconds": time.monotonic() - started,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "megabytes": usage.ru_maxrss >> 10,
        }
        (self.folder / f"{name}.cost.json").write_text(json.dumps(cost))
        self.on_made(name, cost)

    def cost(self, name: str) -> Figures | None:
        """None for an output that was put here from elsewhere."""
        path = self.folder / f"{name}.cost.json"
        return json.loads(path.read_text()) if path.exists() else None

    def predictions(
        self, policy: Path, cell: Path, *options: str
    ) -> Iterator[tuple[str, bool, Path]]:
        """Each split in the folder `cell`, whether the policy was realigned, and its table."""

        def predict(policy: Path, split: str) -> Path:
            name = f"{policy.name}.{split}.csv"
            return self.make(name, "predict", policy, cell / split, *options)

        for split in SPLITS:
            if (cell / split).exists():
                yield split, False, predict(policy, split)
        if (bumped := cell / "bumped").exists():
            realigned = self.make(f"{policy.name}.realigned", "realign", policy, bumped, *options)
            yield "bumped", True, predict(realigned, "bumped")
