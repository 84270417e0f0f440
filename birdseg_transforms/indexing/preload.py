"""What the server of `pool` imports, once for all of its processes."""

from birdseg_transforms.indexing.startup import importing

with importing():
    import birdseg_transforms.indexing.analysis
    import birdseg_transforms.indexing.batches
    import birdseg_transforms.notes.embedder
    import birdseg_transforms.phrases.bank  # noqa: F401
    from birdseg_transforms.indexing.models import Packed
    from birdseg_transforms.indexing.models import load_cached as unpack
    from birdseg_transforms.method import Method

    # The first compiled function that a process calls makes numba import as much again.
    unpack(Packed.built_in(Method.ADAPTIVE))
