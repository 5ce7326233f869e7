"""`fit-evidence`: from a simulated population to an evidence model."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from endo_pose_nav.config.settings import Config
from endo_pose_nav.io.evidence import EvidenceFile, read_evidence
from endo_pose_nav.support.files import replace_file
from endo_pose_nav.support.process import use_one_thread
from endo_pose_nav.training.evidence_fit import fit_evidence
from endo_pose_nav.training.evidence_samples import FIRST_SEED, Samples, sample

_FOR_DEPTH = 3  # one procedure in so many serves the depth model too, whose frames cost more


def fit_population(config: Config, out: Path, procedures: int, rounds: int, jobs: int) -> Path:
    """Write evidence.json into `out`, beside the procedures, and return its path.

    Which fits the navigator makes depends on the model, so each round samples with the model of the round before.
    """
    path = out.absolute() / "evidence.json"
    if path.exists():
        read_evidence(str(path))  # only a file of ours is replaced
    out.mkdir(parents=True, exist_ok=True)
    note = f"{procedures} simulated procedures in procedural airways, seeds {FIRST_SEED} on"
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), use_one_thread) as pool:
        for _ in range(rounds):
            models = {}
            for name, numbers in (("shading", range(procedures)), ("depth", range(0, procedures, _FOR_DEPTH))):
                settings = config.changed({"cues.shading": name == "shading", "align.enabled": True})
                parts = pool.map(partial(sample, config=settings, out=out), numbers)
                models[name] = fit_evidence(
                    Samples.joined(list(tqdm(parts, name, len(numbers), disable=None, leave=False)))
                )
            replace_file(
                path, (EvidenceFile(format=1, fitted_on=note, **models).model_dump_json(indent=1) + "\n").encode()
            )
            config = config.changed({"estimator.evidence": str(path)})
    return path
