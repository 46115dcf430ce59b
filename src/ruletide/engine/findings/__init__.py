"""Pairs of items measured against chance, and the joining of tied pairs into findings."""
