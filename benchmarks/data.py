"""Seeded inputs. `xp` is numpy or CuPy, and the arrays are made where it keeps them."""

from functools import lru_cache


@lru_cache(maxsize=1)
def scored(xp, rows, dtype="float32", shape="uniform"):
    random = xp.random.default_rng(0)
    chance = random.random(rows)
    truth = (random.random(rows) < chance).astype("int64")
    scores = xp.log(chance + 1e-12) - xp.log1p(1e-12 - chance) if shape == "logits" else chance
    return truth, scores.astype(dtype)


@lru_cache(maxsize=1)
def labelled(xp, rows, crowded=False):
    """Ten classes, right 70% of the time; or with 99% of the rows in one cell."""
    random = xp.random.default_rng(0)
    truth = random.integers(0, 10, rows)
    prediction = xp.where(random.random(rows) < 0.7, truth, random.integers(0, 10, rows))
    spread = random.random(rows) < (0.01 if crowded else 1)
    return truth * spread, prediction * spread


@lru_cache(maxsize=1)
def measured(xp, rows, dtype="float64"):
    random = xp.random.default_rng(0)
    truth = 50 + 10 * random.standard_normal(rows)
    return truth.astype(dtype), (truth + random.standard_normal(rows)).astype(dtype)
