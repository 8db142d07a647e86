"""Seeded inputs. `xp` is numpy or CuPy, and the arrays are made where it keeps them."""

from functools import lru_cache


def _logits(xp, chance):
    return xp.log(chance + 1e-12) - xp.log1p(1e-12 - chance)


def _cluster(chance):
    return 0.5 + (chance - 0.5) * 2e-4


# Each turns a row's chance of being positive, and a spare uniform number, into its score.
DISTRIBUTIONS = {
    "uniform": lambda xp, chance, spare: chance,
    "logits": lambda xp, chance, spare: _logits(xp, chance),
    "0.1% positives": lambda xp, chance, spare: chance,
    "100 distinct scores": lambda xp, chance, spare: xp.floor(chance * 100) / 100,
    "all equal": lambda xp, chance, spare: xp.full_like(chance, 0.5),
    "sorted": lambda xp, chance, spare: chance,
    "within 1e-4 of 0.5": lambda xp, chance, spare: _cluster(chance),
    "that cluster among logits": lambda xp, chance, spare: xp.where(
        spare < 0.9, _cluster(chance), _logits(xp, chance)
    ),
}


@lru_cache(maxsize=1)
def scored(xp, rows, dtype="float32", distribution="uniform"):
    random = xp.random.default_rng(0)
    chance = random.random(rows)
    if distribution == "sorted":
        chance.sort()
    elif distribution == "0.1% positives":
        chance = xp.exp(_logits(xp, chance) / 2) * 2e-3 / xp.pi  # the mean is 0.001
    truth = (random.random(rows) < chance).astype("int64")
    return truth, DISTRIBUTIONS[distribution](xp, chance, random.random(rows)).astype(dtype)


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
