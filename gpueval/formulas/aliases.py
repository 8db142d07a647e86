"""The other names that metrics go by."""

import re

ALIASES = {
    "auc": "roc_auc",
    "auroc": "roc_auc",
    "auc_roc": "roc_auc",
    "ap": "average_precision",
    "pr_auc": "average_precision",
    "auc_pr": "average_precision",
    "auprc": "average_precision",
    "acc": "accuracy",
    "tpr": "recall",
    "tnr": "specificity",
    "ppv": "precision",
    "dice": "f1",
    "iou": "jaccard",
    "miou": "jaccard_macro",
    "logloss": "log_loss",
    "cross_entropy": "log_loss",
    "huber_loss": "huber",
    "medae": "median_absolute_error",
    "pearsonr": "pearson",
    # scikit-learn's functions. Those that only add "_score" to our name for a metric need no entry.
    "brier_score_loss": "brier",
    "cohen_kappa": "kappa",
    "hamming_loss": "error_rate",
    "matthews_corrcoef": "mcc",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_gamma_deviance": "gamma_deviance",
    "mean_pinball_loss": "pinball",
    "mean_poisson_deviance": "poisson_deviance",
    "mean_squared_error": "mse",
    "mean_squared_log_error": "msle",
    "mean_tweedie_deviance": "tweedie_deviance",
    "root_mean_squared_log_error": "rmsle",
    "root_mean_squared_error": "rmse",
    "zero_one_loss": "error_rate",
}


def canonical_name(name: str) -> str:
    """Return the registry's spelling of a name, such as "f1_macro" for "Dice-macro". It may be no metric."""
    words = re.sub(r"[\s-]+", "_", name.lower())
    stem, average = re.findall(r"^(.*?)(?:_score)?(_macro|_micro|_weighted|)$", words)[0]
    return str(ALIASES.get(stem, stem) + average)
