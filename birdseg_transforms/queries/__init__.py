"""Asking a lake new questions from its notes: where else is this sound, and what is in here?"""
