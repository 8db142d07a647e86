import contextlib
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import gpueval as ge
from gpueval import metrics
from tests.columns.test_arrays import HOLDERS
from tests.oracles import close

# Names may be added here, and none may ever leave.
FUNCTIONS = """
    accuracy_score auc average_precision_score balanced_accuracy_score brier_score_loss classification_report
    cohen_kappa_score confusion_matrix confusion_matrix_at_thresholds det_curve explained_variance_score
    f1_score fbeta_score hamming_loss jaccard_score log_loss matthews_corrcoef max_error mean_absolute_error
    mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss mean_poisson_deviance
    mean_squared_error mean_squared_log_error mean_tweedie_deviance
    median_absolute_error multilabel_confusion_matrix precision_recall_curve precision_recall_fscore_support
    precision_score r2_score recall_score roc_auc_score roc_curve root_mean_squared_error
    root_mean_squared_log_error specificity_score top_k_accuracy_score zero_one_loss
"""


def test_the_public_names():
    assert metrics.__all__ == FUNCTIONS.split()


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the signatures are those of 1.9")
@pytest.mark.parametrize("name", metrics.__all__)
def test_signatures_are_scikit_learns(name):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [
            (parameter.name, parameter.kind, repr(parameter.default))
            for parameter in listed
            if repr(parameter.default) != "'deprecated'"
        ]

    *ours, last = parameters(getattr(metrics, name))
    theirs = parameters(getattr(sk, name.replace("specificity", "recall")))
    if name == "log_loss":  # its default is there only to allow the deprecated name
        theirs[1] = (*theirs[1][:2], repr(inspect.Parameter.empty))
    assert (ours, last) == (theirs, ("backend", inspect.Parameter.KEYWORD_ONLY, "None"))


def test_the_docs_list_what_we_have_and_what_we_lack():
    page = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text("utf-8")
    before, lacking = (set(re.findall(r"`(\w+)`", part)) for part in page.split("## What it lacks"))
    assert before >= set(metrics.__all__)
    assert not lacking & set(metrics.__all__)
    if sklearn.__version__.startswith("1.9."):
        assert lacking >= set(sk.__all__) - set(metrics.__all__)


def test_scorers_in_a_parallel_grid_search():
    features, classes = make_classification(200, random_state=0)

    def search(module):
        scoring = {
            "auc": sk.make_scorer(module.roc_auc_score, response_method="decision_function"),
            "loss": sk.make_scorer(module.log_loss, response_method="predict_proba", greater_is_better=False),
            "precision": sk.make_scorer(
                module.average_precision_score, response_method="predict_proba", pos_label="a"
            ),
            "f1": sk.make_scorer(module.f1_score, pos_label="a"),
        }
        grid = GridSearchCV(
            LogisticRegression(),
            {"C": [0.01, 1]},
            scoring=scoring,
            refit=False,
            n_jobs=2,
            error_score="raise",
        )
        results = grid.fit(features, np.array(["a", "b"])[classes]).cv_results_
        return np.array([results[f"mean_test_{name}"] for name in scoring])

    assert search(metrics) == close(search(sk))


def _call(name, hold, rows=slice(None), weights=None):
    """Call the named function on values that every type holds exactly, and flatten its results."""
    parameters = inspect.signature(function := getattr(metrics, name)).parameters
    takes_labels = "y1" in parameters or ("y_pred" in parameters and "multioutput" not in parameters)
    takes_labels &= "deviance" not in name
    truth, scores = np.array([0, 0, 0, 1, 1, 1]), np.array([1, 5, 2, 3, 7, 5]) / 8
    truth, scores = (truth + 1, scores + 1) if "deviance" in name else (truth, scores)
    options = {
        key: value for key, value in {"beta": 2, "k": 1, "output_dict": True}.items() if key in parameters
    }
    options |= {} if weights is None else {"sample_weight": hold(weights)}
    result = function(
        hold(truth[rows].tolist()),
        hold((scores.round().astype(int) if takes_labels else scores)[rows].tolist()),
        **options,
    )
    if isinstance(result, dict):
        return pd.DataFrame(result).to_numpy().ravel()
    return np.concatenate(
        [np.ravel(part) for part in (result if isinstance(result, tuple) else [result])], dtype=float
    )


@pytest.mark.parametrize("name", metrics.__all__)
def test_every_function_takes_every_kind_of_array(backend, name):
    expected = _call(name, list)
    for kind, hold in HOLDERS.items():
        with contextlib.suppress(pytest.skip.Exception):  # the library is not installed
            assert _call(name, hold) == close(expected), kind


@pytest.mark.parametrize("name", metrics.__all__)
def test_every_function_takes_arrays_on_a_card(to_gpu, name):
    with ge.config(backend="both"):
        assert _call(name, lambda values: to_gpu(np.array(values))) == close(_call(name, list))


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"auc", "max_error"}))
def test_weights_are_repeats_in_any_order(backend, name):
    assert _call(name, list, weights=[2, 1, 0, 1, 3, 1]) == close(_call(name, list, [4, 0, 5, 4, 1, 3, 0, 4]))
