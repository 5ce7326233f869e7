"""A folder of training clips, simulated on every core."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from tqdm import tqdm

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.simulation.clips import simulate_clips
from endo_pose_nav.simulation.trees import grow_rugged_airway
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import replace_file
from endo_pose_nav.support.process import use_one_thread

_PER_FILE = 300  # clips
_BYTES = 30  # of a clip, for each pixel of a picture
_STREAM = 7  # keeps these airways apart from those of `simulate`, whatever the seeds


@dataclass(frozen=True)
class Collection:
    """Each file has a new airway, unless a `surface` is given."""

    folder: Path
    count: int
    pixels: int
    seed: int
    surface: Surface | None = None

    @property
    def paths(self) -> list[Path]:
        """Each is named for all that decides its content."""
        stem = f"{self.surface.hash if self.surface else 'grown'}-{self.pixels}px-{self.seed}"
        return [self.folder / f"{stem}-{n:04}-{count}.safetensors" for n, count in enumerate(self._counts)]

    @property
    def _counts(self) -> list[int]:
        return [min(_PER_FILE, self.count - start) for start in range(0, self.count, _PER_FILE)]

    def write(self) -> None:
        """Simulate the files that are not there yet."""
        missing = [n for n, path in enumerate(self.paths) if not path.exists()]
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = sum(self._counts[n] for n in missing) * _BYTES * self.pixels**2
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise NavError(
                f"The clips need {needed / 1e9:.0f} GB, and {self.folder} has {free / 1e9:.0f}. Lower --clips."
            )
        pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"), initializer=use_one_thread)
        try:
            files = pool.map(self._write_file, missing) if len(missing) > 1 else map(self._write_file, missing)
            for _ in tqdm(files, "simulate clips", len(missing), unit="file", disable=None, leave=False):
                pass
        finally:
            pool.shutdown(cancel_futures=True)

    def _write_file(self, number: int) -> None:
        rng = np.random.default_rng([self.seed, _STREAM, number])
        arrays = simulate_clips(self.surface or grow_rugged_airway(rng), rng, self._counts[number], self.pixels)
        replace_file(self.paths[number], save(arrays))
