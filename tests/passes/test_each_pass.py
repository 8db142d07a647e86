"""Each pass by itself against the CPU, so that a failure on a card names the pass."""

from copy import copy

import pytest

from gpueval.backends import cards
from gpueval.backends.cuda.card import Card
from gpueval.execution.both import BothBackends
from gpueval.passes.declaration import PASSES
from gpueval.passes.probe_data import ProbeData

PLAIN, *_, WEIGHTED_AND_MASKED = ProbeData.of_types("float32")
# A card of 132 multiprocessors takes about a million rows in one round of its grid.
LARGE = 5_000_003


def assert_agrees(card, name, sample):
    """The back end that runs both sides raises if they differ. A probe must at least reach the card."""
    launches, launch = [], card.launch
    card = copy(card)
    card.launch = lambda *arguments, **options: (launches.append(1), launch(*arguments, **options))
    PASSES[name].probe(BothBackends(card), sample)
    assert launches


@pytest.mark.parametrize("name", PASSES)
def test_a_small_case(to_gpu, name):
    assert_agrees(cards.open_card().backend, name, PLAIN)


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
