"""The types of song and of note in some audio. A note that belongs to a type of song is given no type of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from birdseg_transforms.queries.clustering import NO_TYPE, Clusters, find_clusters
from birdseg_transforms.queries.notes import Doubles, Indices, Notes, NoteSpans
from birdseg_transforms.queries.songs import Songs, find_songs

MIN_MEMBERS = 4
_MIN_SONGS = 3
# A run of notes is a song that repeats if most of its renditions have about one length.
_SAME_LENGTH, _STEREOTYPED_SHARE = 1.3, 0.7
# And if its notes are mostly sung there. Otherwise they are a stock from which the bird composes.
_OWN_NOTES_SHARE = 0.5
# A rendition may be this much shorter or longer than its type.
_MAX_STRETCH = 2.0


@dataclass(frozen=True)
class Repertoire:
    """Types of songs are numbered first, and then those of notes. `song_lengths_s` is by type."""

    songs: Clusters
    song_lengths_s: Doubles
    notes: Clusters

    @classmethod
    def learn(cls, notes: Notes, *, with_songs: bool) -> Self:
        vectors = notes.vectors()
        note_clusters, songs = find_clusters(vectors, MIN_MEMBERS), find_songs(notes, vectors)
        song_clusters = find_clusters(songs.vectors[: None if with_songs else 0], _MIN_SONGS)
        song_types, note_types = song_clusters.assign(songs.vectors)[0], note_clusters.assign(vectors)[0]
        lengths_s = np.ones(len(song_clusters.types))
        repeating = []
        for one in np.unique(song_types[song_types != NO_TYPE]):
            members = np.flatnonzero(song_types == one)
            lengths_s[one] = np.median(songs.lengths_s[members])
            if _repeats(songs, members, float(lengths_s[one]), note_types):
                repeating.append(one)
        return cls(song_clusters.only(np.array(repeating, np.intp)), lengths_s, note_clusters)

    def is_song(self, number: int) -> bool:
        return number < len(self.song_lengths_s)

    def assign(self, notes: Notes) -> tuple[Indices, NoteSpans]:
        """The songs and notes that have a type, each with its cosine to the type as its score."""
        vectors = notes.vectors()
        songs = find_songs(notes, vectors)
        song_types, song_cosines = self._song_types(songs)
        alone = np.flatnonzero(np.append(song_types, NO_TYPE)[songs.of_notes] == NO_TYPE)
        note_types, note_cosines = self.notes.assign(vectors[alone])
        single = NoteSpans(alone, notes.end_s[alone], notes.low_hz[alone], notes.high_hz[alone], note_cosines)
        both = NoteSpans._make(
            map(np.concatenate, zip(songs.extents._replace(score=song_cosines), single, strict=True))
        )
        types = np.concatenate(
            [song_types, np.where(note_types == NO_TYPE, NO_TYPE, note_types + len(self.song_lengths_s))]
        )
        return types[types != NO_TYPE], both.take(types != NO_TYPE)

    def _song_types(self, songs: Songs) -> tuple[Indices, Doubles]:
        types, cosines = self.songs.assign(songs.vectors)
        stretches = songs.lengths_s / np.append(self.song_lengths_s, 1)[types]
        return np.where(abs(np.log(stretches)) < np.log(_MAX_STRETCH), types, NO_TYPE), cosines


def _repeats(songs: Songs, members: Indices, length_s: float, note_types: Indices) -> bool:
    alike = members[abs(np.log(songs.lengths_s[members] / length_s)) < np.log(_SAME_LENGTH)]
    if len(alike) < max(_MIN_SONGS, _STEREOTYPED_SHARE * len(members)):
        return False
    inside = np.bincount(note_types[np.isin(songs.of_notes, alike)] + 1, minlength=note_types.max() + 2)[1:]
    overall = np.bincount(note_types + 1)[1:]
    return not inside.any() or bool(np.average(inside / np.maximum(overall, 1), weights=inside) >= _OWN_NOTES_SHARE)
