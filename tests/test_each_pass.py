"""Each pass by itself against the CPU, so that a failure on a card names the pass."""

from copy import copy

import pytest

from gpueval.backends import cards
from gpueval.backends.cuda.card import Card
from gpueval.backends.passes.record import PASSES
from gpueval.backends.samples import Sample

PLAIN, *_, WEIGHTED_AND_MASKED = Sample.of_types("float32")
# A card of 132 multiprocessors takes about a million rows in one round of its grid.
LARGE = 5_000_003


def assert_agrees(card, name, sample):
    """The back end that runs both sides raises if they differ. A probe must at least reach the card."""
    launches, launch = [], card.launch
    card = copy(card)
    card.launch = lambda *arguments, **options: (launches.append(1), launch(*arguments, **options))
    PASSES[name].probe(cards.both_backends(card), sample)
    assert launches


@pytest.mark.parametrize("name", PASSES)
def test_a_small_case(to_gpu, name):
    assert_agrees(cards.open_card().unchecked, name, PLAIN)


@pytest.mark.large
@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("multiprocessors", ["all", 1])
@pytest.mark.parametrize("sample", [PLAIN, WEIGHTED_AND_MASKED], ids=str)
@pytest.mark.parametrize("name", PASSES)
def test_a_large_case(name, sample, multiprocessors):
    device = copy(cards.open_card().device)
    if multiprocessors != "all":
        device.multiprocessors = multiprocessors
    assert_agrees(Card(device), name, sample._replace(size=LARGE))
