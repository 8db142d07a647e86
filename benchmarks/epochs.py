"""Three epochs of a training loop, as gpueval and torch score them. `device` is "cpu" or "cuda".

Each call starts afresh, takes every batch, and returns the epoch's values.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import pytest

import gpueval as ge

IGNORED = 255


def _leaning_to_the_truth(truth, classes, dtype, lead):
    """Return normal logits with the classes on axis 1, in which the true class has a lead."""
    torch = pytest.importorskip("torch")
    shape = len(truth), classes, *truth.shape[1:]
    logits = torch.empty(shape, dtype=getattr(torch, dtype), device=truth.device).normal_()
    places = truth.unsqueeze(1)
    return logits.scatter_(1, places, logits.gather(1, places) + lead)


def _images(torch, device):
    truths = torch.randint(1000, (200, 256), device=device)
    return [(truth, _leaning_to_the_truth(truth, 1000, "float32", 3)) for truth in truths]


def _masks(torch, device):
    truth = torch.randint(19, (8, 512, 512), device=device)
    logits = _leaning_to_the_truth(truth, 19, "float32", 2)
    return [(truth.masked_fill(torch.rand(truth.shape, device=device) < 0.1, IGNORED), logits)] * 5


def _tokens(torch, device):
    truth = torch.randint(128_000, (2048,), device=device)
    return [(truth, _leaning_to_the_truth(truth, 128_000, "bfloat16", 8))] * 5


def _classification_by_torchmetrics(batches, checks):
    torch, torchmetrics = pytest.importorskip("torch"), pytest.importorskip("torchmetrics")
    options = {"task": "multiclass", "num_classes": 1000, "validate_args": checks}
    device = batches[0][0].device
    accuracy, top_5, loss, f1 = metrics = [
        torchmetrics.Accuracy(**options).to(device),
        torchmetrics.Accuracy(top_k=5, **options).to(device),
        torchmetrics.MeanMetric(nan_strategy="error" if checks else "disable").to(device),
        torchmetrics.F1Score(average="macro", **options).to(device),
    ]
    for truth, logits in batches:
        for metric in (accuracy, top_5, f1):
            metric.update(logits, truth)
        loss.update(torch.nn.functional.cross_entropy(logits, truth))  # torchmetrics has no log loss
    return metrics


def _segmentation_by_torchmetrics(batches, checks):
    metric = pytest.importorskip("torchmetrics").JaccardIndex(
        "multiclass", num_classes=19, ignore_index=IGNORED, validate_args=checks
    )
    metric.to(batches[0][0].device)
    for truth, logits in batches:
        metric.update(logits, truth)
    return [metric]


def _language_by_torchmetrics(batches, _checks):
    metric = pytest.importorskip("torchmetrics.text").Perplexity().to(batches[0][0].device)
    for truth, logits in batches:
        metric.update(logits[None].float(), truth[None])  # it would otherwise take the softmax in bfloat16
    return [metric]


def _perplexity_by_cross_entropy(batches):
    torch = pytest.importorskip("torch")
    losses = [torch.nn.functional.cross_entropy(logits.float(), truth) for truth, logits in batches]
    return (torch.stack(losses).mean().exp().item(),)


class Epoch(NamedTuple):
    title: str
    options: dict  # of the accumulator
    make_batches: Callable
    by_torchmetrics: Callable  # returns its metrics after their last update, in the order of ours

    def accumulated(self, batches, defer_checks=False):
        total = ge.Accumulator(task="multiclass", logits=True, defer_checks=defer_checks, **self.options)
        for truth, logits in batches:
            total.update(truth, logits)
        return total

    def call(self, contender, device):
        """Return the contender's call. The test is skipped if its library is missing."""
        batches = batches_of(self.make_batches, device)
        if contender.startswith("gpueval"):
            defers = contender == "gpueval with defer_checks"
            return lambda: tuple(self.accumulated(batches, defers).result().to_dict().values())
        if contender.startswith("torchmetrics"):
            checks = contender != "torchmetrics unchecked"
            return lambda: tuple(metric.compute().item() for metric in self.by_torchmetrics(batches, checks))
        if contender == "cross_entropy of float32":
            truth, logits = batches[0]
            batches = [(truth, logits.float())] * len(batches)
        return partial(_perplexity_by_cross_entropy, batches)


@lru_cache(maxsize=1)
def batches_of(make_batches, device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of torch cannot use the card")
    torch.manual_seed(0)
    return make_batches(torch, device)


CLASSIFICATION = Epoch(
    "accuracy, top-5, log loss and macro F1, 200 batches of 256 x 1,000",
    {"metrics": ["accuracy", "top_k_accuracy(5)", "log_loss", "f1_macro"]},
    _images,
    _classification_by_torchmetrics,
)
SEGMENTATION = Epoch(
    "mean IoU, 5 batches of 8 x 19 x 512 x 512",
    {"metrics": "jaccard_macro", "class_axis": 1, "ignore_label": IGNORED},
    _masks,
    _segmentation_by_torchmetrics,
)
LANGUAGE = Epoch(
    "perplexity, 5 batches of 2,048 x 128,000 bfloat16",
    {"metrics": "perplexity"},
    _tokens,
    _language_by_torchmetrics,
)
PEERS = "torchmetrics", "torchmetrics unchecked"
LANGUAGE_PEERS = "cross_entropy of float32", "cross_entropy with the cast", "torchmetrics"
TOLERANCE = 1e-4  # torch sums in float32
