"""Plain definitions of the resamples and of DeLong's variance."""

import numpy as np
from scipy import stats


def philox(counter, key):
    c, k = [np.asarray(word, np.uint64) for word in counter], list(key)
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(c[0] * 0xD2511F53, 2**32), divmod(c[2] * 0xCD9E8D57, 2**32)
        c = [high1 ^ c[1] ^ k[0], low1, high0 ^ c[3] ^ k[1], low0]
        k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
    return c


def drawn_counts(frequencies, resamples, seed):
    """Return how often each row is drawn, by [resample][row]."""
    resample, row = np.indices((resamples, len(frequencies)))
    counts = np.zeros(row.shape)
    for digit in range(int(max(frequencies)).bit_length()):
        words = philox([row, 0 * row, resample // 4, 0 * row + digit], divmod(seed, 2**32)[::-1])
        chances = (np.choose(resample % 4, words) + 0.5) / 2**32
        counts += stats.poisson.ppf(chances, 2**digit) * (np.asarray(frequencies, int) >> digit & 1)
    return counts


def delong_variance(truth, first, second, weights):
    """Return the variance of first's AUC less second's, from every pair of a positive and a negative."""
    wins = sum(
        sign * np.sign(scores[truth == 1, None].astype(float) - scores[truth == 0]) / 2
        for sign, scores in ((1, first), (-1, second))
    )
    shares = [weights[truth == side] / weights[truth == side].sum() for side in (1, 0)]
    mean = shares[0] @ wins @ shares[1]
    return sum(
        len(share) / (len(share) - 1) * (share**2 * (placed - mean) ** 2).sum()
        for share, placed in zip(shares, (wins @ shares[1], shares[0] @ wins))
    )


def numbers(result, fields=("lower", "upper")):
    return np.array([[record[field] for field in fields] for record in result.to_records()], float)


def problem(kind, rows, seed=0):
    """Return the arguments for two models of a kind, and the metrics that this kind has."""
    random = np.random.default_rng(seed)
    classes = "accuracy error_rate f1_macro precision_weighted recall_micro mcc kappa balanced_accuracy"
    if kind == "regression":
        truth = 1e6 + random.normal(size=rows)
        models = [truth + random.normal(size=rows) * spread for spread in (0.5, 0.6)]
        metrics = "mse rmse mae mape mspe rmspe wape r2 explained_variance bias"
    elif kind == "scores":
        truth = random.integers(0, 2, rows)
        models = [(0.3 * truth + 0.7 * random.random(rows)).round(digits).astype("f4") for digits in (1, 4)]
        metrics = (
            "roc_auc gini ks average_precision partial_auc(0.3) partial_auc(0.6) log_loss brier ece "
            "precision recall specificity npv fpr fnr predicted_positive_rate f1 fbeta(2) lift youden "
            + classes
        )
    else:
        truth = random.integers(0, 3, rows)
        models = [random.dirichlet([1] * 3, rows) * 0.8 + 0.2 * np.eye(3)[truth] for _ in range(2)]
        metrics = f"roc_auc average_precision log_loss brier {classes}"
        if kind == "labels":
            truth, models, metrics = (
                np.array(list("abc"))[truth],
                [np.array(list("abc"))[matrix.argmax(1)] for matrix in models],
                classes,
            )
    task = {"regression": "regression", "scores": "binary"}.get(kind, "multiclass")
    return {"y_true": truth, "predictions": dict(zip("ab", models)), "task": task}, metrics.split()


KINDS = ["regression", "scores", "matrix", "labels"]


def taken(arguments, rows):
    models = {name: values[rows] for name, values in arguments["predictions"].items()}
    return arguments | {"y_true": arguments["y_true"][rows], "predictions": models}
