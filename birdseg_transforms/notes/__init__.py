"""Single sounds, boxed in time and frequency, and their embeddings."""
