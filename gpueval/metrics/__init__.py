"""scikit-learn's metrics, with the same names and signatures, and one more keyword, `backend`.

`y_true` holds the true values or labels. It is compared with predicted ones in `y_pred`, with scores in
`y_score`, or with probabilities in `y_proba`. Each may be a list or an array of any library, on the host
or on a card. Multilabel input is a matrix of 0 and 1 with a column per label. Results are on the host.

Two options mean the same in every function that has them:

- `sample_weight` gives each row a weight of at least 0. Every count and mean is then weighted.
- `backend` is "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
  `gpueval.config`, then the variable GPUEVAL_BACKEND, then "auto".

Input with no rows, or with NaN, null or infinite values, raises `gpueval.InputError`. The deliberate
differences from scikit-learn are listed in docs/scikit-learn.md.
"""

from gpueval.metrics.areas import average_precision_score, roc_auc_score
from gpueval.metrics.classification import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    confusion_matrix,
    hamming_loss,
    matthews_corrcoef,
    multilabel_confusion_matrix,
    zero_one_loss,
)
from gpueval.metrics.curves import (
    auc,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpueval.metrics.losses import brier_score_loss, log_loss, top_k_accuracy_score
from gpueval.metrics.per_class import (
    f1_score,
    fbeta_score,
    jaccard_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from gpueval.metrics.regression import (
    explained_variance_score,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_gamma_deviance,
    mean_pinball_loss,
    mean_poisson_deviance,
    mean_squared_error,
    mean_squared_log_error,
    mean_tweedie_deviance,
    median_absolute_error,
    r2_score,
    root_mean_squared_error,
    root_mean_squared_log_error,
)
from gpueval.metrics.summary import classification_report

__all__ = [
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_gamma_deviance",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "specificity_score",
    "top_k_accuracy_score",
    "zero_one_loss",
]
