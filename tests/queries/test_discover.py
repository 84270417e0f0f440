import shutil

import numpy as np
import pytest

from birdseg_transforms import BirdsegError, discover
from birdseg_transforms.lake import rows
from birdseg_transforms.notes.embedding import unit
from birdseg_transforms.queries import clustering, discovering
from birdseg_transforms.queries.clustering import NO_TYPE, find_clusters
from tests.archives import index, write_files
from tests.cli.test_index import birdseg
from tests.queries.soundscapes import SOUNDS, scene, true_labels, wav


def test_songs_and_single_notes_become_types_without_the_audio(own_season):
    shutil.rmtree(own_season.archive)
    found = discover(own_season.lake)
    pairs = {*zip(found.members["label"].to_pylist(), true_labels(found.members, own_season.truth), strict=True)}
    assert len(pairs) == len(found.types) == 4
    types = {dict(pairs)[one.label]: one for one in found.types}
    assert {label: (one.kind, one.count, one.sites) for label, one in types.items()} == {
        "upward": ("song", 12, 2),
        "downward": ("song", 12, 2),
        "peep": ("note", 12, 2),
        "hoot": ("note", 6, 1),
    }
    assert (types["peep"].low_hz, types["peep"].high_hz) == pytest.approx((7_000, 8_500), abs=450)
    assert types["upward"].length_s == pytest.approx(0.8, abs=0.05)


def test_songs_can_be_taken_apart(season):
    found = discover(season.lake, songs=False)
    assert {one.kind for one in found.types} == {"note"}
    assert sum(one.count for one in found.types) == 24 * 5 + 12 + 6


def test_notes_that_a_bird_strings_together_freely_stay_notes(tmp_path):
    rng, stock = np.random.default_rng(0), SOUNDS["upward"][1:4]
    bouts = [(1 + 5 * turn, [stock[i] for i in rng.integers(3, size=rng.integers(2, 22))]) for turn in range(14)]
    index(write_files(tmp_path / "a", {"a.wav": wav(scene(1, bouts, seconds=72))}), tmp_path / "lake")
    assert [one.kind for one in discover(tmp_path / "lake").types] == ["note"] * 3


def test_deployments_that_share_a_site_count_once(own_season, tmp_path):
    listed = write_files(tmp_path, {"d.csv": b"deployment,site\nnorth,Fen\nsouth,Fen\n"}) / "d.csv"
    index(own_season.archive, own_season.lake, deployments=listed)
    assert {one.sites for one in discover(own_season.lake).types} == {1}


def test_a_large_lake_is_sampled_evenly(season, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "ROW_GROUP_ROWS", 12)
    index(season.archive, tmp_path / "lake")
    monkeypatch.setattr(discovering, "COUNTED_NOTES", 70)
    found = discover(tmp_path / "lake")
    assert found.is_sample
    assert 55 < found.notes < 85 < found.all_notes
    assert len(found.members["uri"].unique()) == 6


def test_the_command_lists_types_and_keeps_to_its_filters(season, tmp_path):
    output = tmp_path / "types.csv"
    said = birdseg("discover", season.lake, "--output", output, "--top", 2, "--deployment", "south")
    assert "Found 3 types" in said
    assert output.read_text().count("/south/") == 6 == len(output.read_text().splitlines()) - 1
    birdseg("discover", season.lake, "--output", output, "--label", "song-02")
    assert output.read_text().count("song-02") == 12 == len(output.read_text().splitlines()) - 1
    with pytest.raises(BirdsegError, match="no type 'wren'"):
        discover(season.lake, labels=["wren"])


def test_too_few_notes_make_no_type(tmp_path):
    index(write_files(tmp_path / "a", {"a.wav": wav(scene(1, [(1, SOUNDS["peep"])]))}), tmp_path / "lake")
    assert "Found 0 types" in birdseg("discover", tmp_path / "lake", "--output", tmp_path / "types.csv")


def test_a_gradient_is_one_type_and_a_rare_sound_is_not_lost_among_common_ones(monkeypatch):
    monkeypatch.setattr(clustering, "_LINKED_AT_ONCE", 200)
    rng = np.random.default_rng(0)
    start, end, rare, *strays = np.eye(40, dtype=np.float32)[:13]
    angles = rng.uniform(0, 1.2, (2_000, 1))
    vectors = np.vstack([np.cos(angles) * start + np.sin(angles) * end, [rare] * 8, strays])
    vectors = unit((vectors + rng.normal(0, 0.04, vectors.shape)).astype(np.float32))
    types, _ = find_clusters(vectors, 4).assign(vectors)
    assert len({*types[:2_000]}) == len({*types[2_000:2_008]}) == 1
    assert NO_TYPE != types[0] != types[2_000] != NO_TYPE
    assert {*types[2_008:]} == {NO_TYPE}
