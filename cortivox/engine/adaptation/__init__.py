"""Fitting a model to a voice, a microphone or a kind of talk."""
