"""The cases behind tests/fixtures/cd7e37b/. Run by a release, this file writes that release's fixtures."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

import gpueval as ge

ROWS = 400
_steps = np.arange(ROWS)
# Arithmetic in place of a generator, whose numbers may change with numpy.
UNIT, NOISE = (_steps * 37 % 101 + 0.5) / 101, (_steps * 53 % 97 - 48) / 50
AMOUNTS, FLAGS, CLASSES = 5 + 4 * UNIT, (UNIT + NOISE / 2 > 0.5).astype(int), _steps * 7 % 3
MATRIX = (np.eye(3)[CLASSES] / 2 + np.c_[UNIT, 1 - UNIT, abs(NOISE)]) / (1.5 + abs(NOISE))[:, None]
WEIGHTS, BY, WORDS = 1.0 + _steps % 3, _steps // 3 % 2, np.array(["no", "yes", "maybe"])

TALLIES = {
    "errors": lambda: ge.errors(AMOUNTS, AMOUNTS + NOISE, sample_weight=WEIGHTS),
    "confusion": lambda: ge.confusion(WORDS[CLASSES], WORDS[MATRIX.argmax(axis=1)], pos_label="yes"),
    "sweep": lambda: ge.sweep(FLAGS, UNIT.astype("f4")),
    "weighted-sweep": lambda: ge.sweep(FLAGS, UNIT, sample_weight=WEIGHTS),
    "calibration": lambda: ge.calibration(FLAGS, UNIT, bins=4),
}
# The truth, the model and the options. Without ranking metrics, an accumulator keeps sums in place of rows.
TASKS = {
    "regression": (AMOUNTS, AMOUNTS + NOISE, {}),
    "regression-sums": (AMOUNTS, AMOUNTS + NOISE, {"metrics": ["wape", "bias", "explained_variance"]}),
    "binary": (FLAGS, UNIT, {}),
    "binary-sums": (FLAGS, UNIT, {"metrics": ["f1", "log_loss", "brier", "ece"], "threshold": 0.4}),
    "labels": (WORDS[CLASSES], WORDS[MATRIX.argmax(axis=1)], {}),
    "matrix": (CLASSES, MATRIX, {"task": "multiclass"}),
    "matrix-sums": (CLASSES, MATRIX, {"task": "multiclass", "metrics": ["f1_macro", "log_loss", "brier"]}),
}


def accumulated(task):
    truth, model, options = TASKS[task]
    total = ge.Accumulator(**options)
    total.update(truth, model, WEIGHTS, BY)
    return total


def results():
    """What `evaluate`, `compare` and `best_threshold` return."""
    models, inference = {"a": UNIT, "b": UNIT**2 * 0.8 + abs(NOISE) / 5}, {"ci": 0.9, "resamples": 50}
    return {
        "report": ge.evaluate(
            FLAGS, models, by=BY, metrics=["roc_auc", "f1"], threshold=0.5, plots=True, **inference
        ),
        "comparison": ge.compare(FLAGS, models, by=BY),
        "cutoff": ge.best_threshold(FLAGS, UNIT),
    }


def resampled(task):
    """The ends of each interval, but for KS and ECE, whose methods allow for their bias."""
    truth, model, options = TASKS[task]
    inference = {"ci": 0.9, "method": "bootstrap", "resamples": 50, "seed": 7}
    records = ge.evaluate(truth, model, by=BY, sample_weight=WEIGHTS, **options, **inference).to_records()
    kept = [record for record in records if record["metric"] not in ("ks", "ece")]
    return [record[end] for record in kept for end in ("lower", "upper")]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    made = {name: make() for name, make in TALLIES.items()}
    made |= {f"accumulator-{task}": accumulated(task) for task in TASKS}
    for name, saved in made.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(saved))
        saved.save(folder / f"{name}.npz")
    # Reading a tally fills its caches, which a pickle then holds too.
    read = [made["sweep"].thresholds, made["sweep"].roc_auc, made["sweep"].ks, made["confusion"].f1]
    for protocol in (0, 5):
        used = pickle.dumps({name: made[name] for name in TALLIES}, protocol)
        (folder / f"used-{protocol}.pickle").write_bytes(used)
    (folder / "bootstrap.json").write_text(json.dumps({task: resampled(task) for task in TASKS}) + "\n")
    (folder / "results.pickle").write_bytes(pickle.dumps(results()))
