"""What programs may rely on."""

import inspect
import math
import re
from pathlib import Path

import gpueval as ge
from gpueval.formulas.registry import METRICS, UNLISTED

ROOT = Path(__file__).parents[1]
SHARED = "sample_weight missing backend"
INFERENCE = "ci method resamples seed"
COSTS = "fp_cost fn_cost tp_cost tn_cost"
IN_A_LOOP = "logits class_axis ignore_label per_class"
# Names may be added here, and none may ever leave.
PARAMETERS = {
    "errors": f"y_true y_pred metrics {SHARED}",
    "confusion": f"y_true y_pred labels pos_label threshold {SHARED}",
    "sweep": f"y_true y_score pos_label {SHARED}",
    "calibration": f"y_true y_proba pos_label bins strategy {SHARED}",
    "evaluate": f"y_true predictions task metrics by threshold pos_label labels {INFERENCE} "
    f"weight_kind plots {SHARED} {IN_A_LOOP} {COSTS} cluster_by",
    "compare": f"y_true predictions task metric baseline by threshold pos_label labels {INFERENCE} "
    f"lags weight_kind {SHARED} {IN_A_LOOP} {COSTS} cluster_by",
    "best_threshold": f"y_true y_score objective pos_label at_least at_most {COSTS} {SHARED}",
    "best_thresholds": f"y_true predictions objective by pos_label at_least at_most {COSTS} {SHARED}",
    "row_metric": "formula best name",
    "count_metric": "formula best name",
    "load": "path",
    "config": "backend threads memory_limit",
}
ATTRIBUTES = {
    "Errors": "plot save backend rows dropped",
    "Confusion": "plot save backend rows dropped matrix labels tp fp fn tn for_class from_matrix to_records",
    "Sweep": "plot save backend rows dropped thresholds tp fp roc_curve precision_recall_curve gain_curve at "
    "best gains_table",
    "Calibration": "plot save backend rows dropped curve edges",
    "Report": "plot to_html to_dict over_groups "
    "backend notes value best to_records to_pandas to_polars to_arrow to_json to_csv to_markdown",
    "Comparison": "plot backend notes to_records to_pandas to_polars to_arrow to_json to_csv to_markdown",
    "Cutoffs": "cutoff backend notes to_records to_pandas to_polars to_arrow to_json to_csv to_markdown",
    "Accumulator": "update merge reset result save all_gather best_threshold",
    "Cutoff": "threshold value confusion count index",
}
EXCEPTIONS = {
    "InputError": ValueError,
    "BackendUnavailable": RuntimeError,
    "BackendMismatch": RuntimeError,
    "UndefinedMetricWarning": UserWarning,
}


def test_the_public_names():
    assert set(ge.__all__) == {"metrics", *PARAMETERS, *ATTRIBUTES, *EXCEPTIONS}
    for name, parameters in PARAMETERS.items():
        assert list(inspect.signature(getattr(ge, name)).parameters) == parameters.split()
    for name, attributes in ATTRIBUTES.items():
        public = {attribute for attribute in dir(getattr(ge, name)) if not attribute.startswith("_")}
        assert public - set(METRICS) == set(attributes.split())
    assert all(issubclass(getattr(ge, name), base) for name, base in EXCEPTIONS.items())


def test_the_metric_guide_lists_the_registry():
    listed = {}
    for names, _, bounds, direction, advice in re.findall(
        r"^\| (`.*?) \| (.*?) \| (.*?) \| (.*?) \| (.*?) \|$",
        (ROOT / "docs/metrics.md").read_text("utf-8"),
        re.M,
    ):
        assert advice
        low, high = (float(bound.replace("∞", str(math.inf))) for bound in bounds.split(" to "))
        listed |= dict.fromkeys(re.findall(r"`(\w+)", names), ((low, high), direction))
    metrics = METRICS | {name: named.metric for name, named in UNLISTED.items()}
    assert listed == {name: (metric.bounds, metric.direction) for name, metric in metrics.items()}
