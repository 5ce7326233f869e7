"""Where a run's clips come from: saved clips, a user's footage, or the simulator."""

import hashlib
from pathlib import Path

from endo_pose_nav.config.settings import Config
from endo_pose_nav.io.footage import Footage
from endo_pose_nav.support.errors import NavError, existing
from endo_pose_nav.training.clips import Clips
from endo_pose_nav.training.footage_clips import filmed_clips
from endo_pose_nav.training.process_group import ProcessGroup

_FROM_NOTHING, _ONE_AIRWAY, _FOR_EDGES = 19_200, 600, 600  # clips


class Source:
    """`data` is a folder of clips or footage. Without it, clips are simulated in the configured airway or new ones."""

    def __init__(
        self, data: Path | None, config: Config, scratch: Path, count: int | None, seed: int, group: ProcessGroup
    ) -> None:
        """Simulated clips are kept in `scratch`."""
        self._config, self._scratch, self._seed, self._group = config, scratch, seed, group
        self._saved = sorted(existing(data, "training data", folder_too=True).glob("*.safetensors")) if data else []
        self._footage = Footage(data, config) if data and not self._saved else None
        self._loaded: dict[tuple[int, bool], Clips] = {}
        self.name = str(data or "The simulator")
        self.has_truth = self._footage is None
        self.is_one_patient = bool(self._footage if data else config.airway.path)
        self._count = count or (_FOR_EDGES if data else _ONE_AIRWAY if config.airway.path else _FROM_NOTHING)
        if data:
            self.description = f"{'footage' if self._footage else 'saved clips'} {_digest(data)}"
        else:
            airway = f"airway {_digest(config.airway.file())}" if config.airway.path else "procedural airways"
            self.description = f"{self._count} simulated clips in {airway}"

    def clips(self, pixels: int, stride: int | None, *, with_truth: bool) -> Clips:
        """For a network that sees `pixels`. Footage has no truth, so a stage that needs it gets simulated clips."""
        footage = None if with_truth else self._footage
        if (key := (pixels, footage is None)) not in self._loaded:
            if footage:
                self._loaded[key] = Clips([filmed_clips(footage, pixels, stride)])
            else:
                self._loaded[key] = Clips.read(self._saved or self._simulated(pixels), pixels)
        if with_truth and not self._loaded[key].has_truth:
            raise NavError(f"The clips in {self.name} have no truth, which this recipe needs.")
        return self._loaded[key]

    def _simulated(self, pixels: int) -> list[Path]:
        from endo_pose_nav.airway.loading import load_surface
        from endo_pose_nav.simulation.collection import Collection

        surface = load_surface(self._config.airway) if self._config.airway.path and self.has_truth else None
        collection = Collection(self._scratch, self._count, pixels, self._seed, surface)
        self._group.once_a_host(collection.write)
        return collection.paths


def _digest(path: Path) -> str:
    """Tells inputs apart by their files' sizes. Names stay out of the weights, since they may be a patient's."""
    sizes = [file.stat().st_size for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.is_file()]
    return hashlib.sha256(str(sizes).encode()).hexdigest()[:12]
