"""Recommends from a live window: a model scores the items, and exact counts give the reasons."""
