"""Simulated sales whose truth is known: a `Cafe` with habits that change, and a plain `Shop`."""

from ruletide.simulate.cafe import DEMO, DENSE, HABITS, MENU, SPARSE, Cafe, Habit, HabitChange
from ruletide.simulate.patterns import PATTERNS, Bundle, Pattern, Planted, Substitutes, Variants
from ruletide.simulate.shifts import HeavyCustomer, Link, PlantedStory, Season, Shift
from ruletide.simulate.shop import Shop
from ruletide.simulate.simulator import FIRST_DAY, Simulator

__all__ = [
    "DEMO",
    "DENSE",
    "FIRST_DAY",
    "HABITS",
    "MENU",
    "PATTERNS",
    "SPARSE",
    "Bundle",
    "Cafe",
    "Habit",
    "HabitChange",
    "HeavyCustomer",
    "Link",
    "Pattern",
    "Planted",
    "PlantedStory",
    "Season",
    "Shift",
    "Shop",
    "Simulator",
    "Substitutes",
    "Variants",
]
