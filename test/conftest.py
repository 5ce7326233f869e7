import os
from pathlib import Path

import pytest
from hypothesis import settings

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import build_config
from endo_pose_nav.networks.inference import local_networks
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.support.files import cache_folder
from endo_pose_nav.support.process import use_one_thread

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
use_one_thread()


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Keeps the trees of the tests' airways out of the user's cache. The networks' slow export is shared with it."""
    networks = cache_folder("networks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
        cache_folder().joinpath("networks").symlink_to(networks)
        yield folder


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """Ten simulated seconds with breathing, divergence and mucus."""
    folder = tmp_path_factory.mktemp("recording")
    simulate(Procedure("breathing", seed=3, seconds=10, size=160), folder)
    return folder


@pytest.fixture(scope="session")
def short(tmp_path_factory):
    """Two simulated seconds with a wrong registration."""
    folder = tmp_path_factory.mktemp("short")
    simulate(Procedure("rigid", seed=3, seconds=2, size=128), folder)
    return folder


@pytest.fixture(scope="session")
def config(recording):
    """The defaults, in the airway that both recordings share."""
    return build_config({"airway.path": str(recording / "airway.ply")})


@pytest.fixture(scope="session")
def scene(config):
    return Scene(load_surface(config.airway))


@pytest.fixture(scope="session")
def networks(config):
    return local_networks(config)


@pytest.fixture(scope="session")
def replayed(recording, config, tmp_path_factory):
    out = tmp_path_factory.mktemp("replayed")
    replay(recording / "bag", config, out)
    return out


@pytest.fixture(scope="session")
def shared():
    """Recordings and files from other programs, which are not part of the project."""
    folder = Path(os.environ.get("ENDO_POSE_NAV_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no outside data; name its folder in ENDO_POSE_NAV_DATA")
    return folder
