from types import SimpleNamespace

import pytest

from tests.archives import index, write_files
from tests.queries.soundscapes import SOUNDS, scene, survey, wav


def surveyed(folder):
    files, truth = survey()
    index(write_files(folder / "archive", files), folder / "lake", timezone="UTC")
    clips = {f"{label}/one.wav": wav(scene(9, [(1, notes)], seconds=3)) for label, notes in SOUNDS.items()}
    return SimpleNamespace(
        lake=folder / "lake", archive=folder / "archive", truth=truth, clips=write_files(folder / "clips", clips)
    )


@pytest.fixture(scope="session")
def season(tmp_path_factory):
    return surveyed(tmp_path_factory.mktemp("season"))


@pytest.fixture
def own_season(tmp_path):
    """For a test that changes it."""
    return surveyed(tmp_path)
