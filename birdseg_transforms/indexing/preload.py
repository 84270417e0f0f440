"""What the server of `pool` imports, once for all of its processes."""

from birdseg_transforms.indexing.startup import importing

with importing():
    import birdseg_transforms.indexing.analysis
    import birdseg_transforms.indexing.batches
    import birdseg_transforms.notes.embedder
    import birdseg_transforms.phrases.bank  # noqa: F401
    from birdseg_transforms.indexing.models import Packed, load_cached
    from birdseg_transforms.method import Method

    # The first compiled function that a process calls makes numba import as much again.
    load_cached(Packed.built_in(Method.ADAPTIVE))
