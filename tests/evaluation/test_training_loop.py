"""An `Accumulator` in a training loop: every kind of model, on the host and on a card, equals one call."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from scipy.special import expit, softmax

import gpueval as ge
from tests.evaluation.test_logits import (
    BINARY_METRICS,
    MATRIX_METRICS,
    assert_same_records,
    binary_logits,
    binary_values,
    class_rows,
    matrix_values,
)
from tests.evaluation.test_multilabel import label_rows
from tests.evaluation.test_shapes import as_images, with_ignored
from tests.needs import framework
from tests.oracles import close, regression_metrics
from tests.standin.device import StandInArray

ROWS = 48
BATCHES = [slice(0, 7), slice(7, 7), slice(7, 8), slice(8, 30), slice(30, ROWS)]
LOGITS = {"metrics": MATRIX_METRICS, "logits": True}


def _jobs():
    """Return a truth, a model and the options, for each kind of model."""
    truth, logits, amounts = class_rows(ROWS, 5)
    flags, scores, _ = binary_logits(ROWS)
    masks, pixels, _ = with_ignored(*class_rows(ROWS * 6, 5, dtype="f2")[:2])
    images = masks.reshape(ROWS, 2, 3).astype("u1"), as_images(pixels, 1, (ROWS, 2, 3))
    indicators, label_logits, _ = label_rows(ROWS)
    of_scores, of_counts = {"metrics": BINARY_METRICS[:5]}, {"metrics": ["accuracy", "f1_macro", "mcc"]}
    both, named = np.column_stack([expit(-scores), expit(scores)]), [30, -1, 7, 12, 0]
    of_labels = {"task": "multilabel", "logits": True, "per_class": True}
    return {
        "amounts": (amounts, logits[:, 0], {"metrics": ["mse", "mae", "r2", "max_error"]}),
        "two labels": (flags, scores > 0, {"task": "binary", "labels": [0, 1], **of_counts}),
        "labels": (truth, logits.argmax(1), {"labels": range(5), "per_class": True, **of_counts}),
        "probability": (flags, expit(scores), {"threshold": 0.3, "per_class": True, **of_scores}),
        "logit": (flags, scores, {"logits": True, **of_scores}),
        "logit of -1": (
            2 * flags - 1,
            -scores,
            {"logits": True, "labels": [-1, 1], "pos_label": -1, **of_scores},
        ),
        "ranked logit": (flags, scores, {"logits": True}),
        "predict_proba": (flags, both, of_scores),
        "two logits": (*class_rows(ROWS, 2)[:2], {"logits": True, **of_scores}),
        "probabilities": (truth, softmax(logits, 1), {"metrics": MATRIX_METRICS, "labels": range(5)}),
        "logits": (truth, logits, {"per_class": True, **LOGITS}),
        "named logits": (np.array(named)[truth], logits, {"labels": named, "per_class": True, **LOGITS}),
        "wide logits": (*class_rows(ROWS, 70, dtype="f2")[:2], LOGITS),
        "ranked logits": (truth, logits, {"logits": True, "per_class": True}),
        "images": (*images, {"class_axis": 1, "ignore_label": 255, **LOGITS}),
        "multilabel": (
            indicators,
            label_logits,
            {"metrics": ["f1_macro", "f1_micro", "log_loss"], **of_labels},
        ),
        "ranked multilabel": (indicators, label_logits, of_labels),
    }


JOBS = _jobs()
each_job = pytest.mark.parametrize("job", JOBS)
deferred_or_not = pytest.mark.parametrize("defer", [False, True], ids=["checked", "deferred"])


@pytest.fixture
def put(backend):
    """Gives the function that copies a numpy array to where the back end keeps its data."""
    if backend == "card":
        return pytest.importorskip("cupy").asarray
    return np.array if backend == "cpu" else lambda values: StandInArray(np.array(values))


def fed(total, put, *arrays, batches=BATCHES):
    for rows in batches:
        total.update(*(put(array[rows]) for array in arrays))
    return total


def assert_equals_one_call(total, truth, model, weights=None, **options):
    expected = ge.evaluate(truth, model, sample_weight=weights, backend="cpu", **options)
    assert_same_records(total.result().to_records(), expected.to_records())


def sixth_row(job):
    """Return what the error for `spoiled(model, 5)` says. A third value turns two labels into scores."""
    return {"images": "row 30", "two labels": r"(row 5|within \[0, 1\])"}.get(job, "row 5")


def spoiled(model, row):
    model = model.copy() if model.dtype.kind == "f" else model.astype(int)
    model[row] = np.nan if model.dtype.kind == "f" else 99
    return model


@deferred_or_not
@each_job
def test_batches_equal_one_call(put, job, defer):
    truth, model, options = JOBS[job]
    total = fed(ge.Accumulator(defer_checks=defer, **options), put, truth, model)
    assert_equals_one_call(total, truth, model, **options)


@each_job
def test_weighted_batches_of_which_one_weighs_nothing(put, job):
    truth, model, options = JOBS[job]
    weights = np.random.default_rng(1).uniform(0, 3, truth.shape if job == "images" else ROWS)
    weights[:7] = weights[20] = 0
    total = fed(ge.Accumulator(defer_checks=True, **options), put, truth, model, weights)
    assert_equals_one_call(total, truth, model, weights, **options)


@deferred_or_not
@each_job
def test_host_and_card_batches_mix_with_results_between(to_gpu, job, defer):
    truth, model, options = JOBS[job]
    total = ge.Accumulator(defer_checks=defer, backend="auto", **options)
    total.update(truth[:12], model[:12])
    total.update(to_gpu(truth[12:24]), to_gpu(model[12:24]))
    assert_equals_one_call(total, truth[:24], model[:24], **options)
    total.update(truth[24:30], to_gpu(model[24:30]))
    total.update(truth[30:40], model[30:40])
    total.update(to_gpu(truth[40:]), to_gpu(model[40:]))
    assert_equals_one_call(total, truth, model, **options)


@deferred_or_not
def test_types_and_weights_may_change_between_batches(put, defer):
    truth, logits, weights = class_rows(ROWS, 5, dtype="f2")
    weights[:16] = weights[32:] = 1
    total = ge.Accumulator(defer_checks=defer, **LOGITS)
    total.update(put(truth[:16].astype("u1")), put(logits[:16]))
    total.update(put(truth[16:32]), put(logits[16:32].astype("f8")), put(weights[16:32]))
    total.update(put(truth[32:].astype("i4")), put(logits[32:].astype("f4")))
    assert total.result().to_dict() == close(matrix_values(truth, logits, weights))


@deferred_or_not
def test_bfloat16_tensors_that_need_gradients(backend, defer):
    torch = framework("torch")
    truth, logits, _ = class_rows(ROWS, 70)
    tensor = torch.tensor(logits, dtype=torch.bfloat16, requires_grad=True)
    total = fed(ge.Accumulator(defer_checks=defer, **LOGITS), torch.clone, torch.tensor(truth), tensor)
    assert total.result().to_dict() == close(matrix_values(truth, tensor.detach().double().numpy()))


@deferred_or_not
@pytest.mark.parametrize("job", [job for job in JOBS if JOBS[job][1].dtype.kind == "f"])
def test_missing_rows_may_be_dropped(put, job, defer):
    truth, model, options = JOBS[job]
    model, options = spoiled(model, [7, 10, 47]), options | {"missing": "drop"}
    total = fed(ge.Accumulator(defer_checks=defer, **options), put, truth, model)
    assert_equals_one_call(total, truth, model, **options)
    assert total.result().notes == ge.evaluate(truth, model, backend="cpu", **options).notes


@deferred_or_not
@pytest.mark.parametrize("job", ["two labels", "labels", "probability", "logit", "ranked logit", "logits"])
def test_a_class_may_appear_late(put, job, defer):
    truth, model, options = JOBS[job]
    order = np.argsort(truth, kind="stable")
    total = fed(ge.Accumulator(defer_checks=defer, **options), put, truth[order], model[order])
    assert_equals_one_call(total, truth, model, **options)


def test_unnamed_classes_may_appear_late(put):
    truth, predicted, _ = JOBS["labels"]
    order, options = np.argsort(truth), {"metrics": "f1_macro", "per_class": True}
    total = fed(ge.Accumulator(**options), put, 10 * truth[order], 10 * predicted[order])
    assert_equals_one_call(total, 10 * truth, 10 * predicted, **options)


def test_first_scores_that_weigh_nothing_are_not_taken_for_labels(put):
    total = ge.Accumulator(metrics="brier", labels=[0, 1])
    for weight in (0, 1):
        total.update(put([0, 1]), put([0.25, 0.75]), put([weight, weight]))
    assert total.result().value("brier") == 1 / 16


@deferred_or_not
def test_a_batch_may_be_ignored_whole(put, defer):
    truth, logits, _ = class_rows(ROWS, 5)
    total = ge.Accumulator(defer_checks=defer, ignore_label=-100, **LOGITS)
    total.update(put(np.full(3, -100)), put(np.full((3, 5), np.nan, "f4")))
    with pytest.raises(ge.InputError, match="no rows"):
        total.result()
    assert fed(total, put, truth, logits).result().to_dict() == close(matrix_values(truth, logits))


@deferred_or_not
def test_amounts_with_a_large_offset(put, defer):
    _, noise, _ = class_rows(ROWS, 2, dtype="f8")
    truth = 2.0**40 + noise[:, 0]
    prediction = truth + 2.0**20 + noise[:, 1]
    expected = regression_metrics(truth - 2.0**40, prediction - 2.0**40)  # the shift is exact
    names = ["r2", "explained_variance", "mse", "bias", "max_error"]
    total = fed(ge.Accumulator(metrics=names, defer_checks=defer), put, truth, prediction)
    assert total.result().to_dict() == close({name: expected[name] for name in names})


def test_several_models_and_segments(put):
    truth, first, _ = class_rows(ROWS, 5)
    models, by = {"a": first, "b": class_rows(ROWS, 5, seed=1)[1]}, np.arange(ROWS) // 20
    options = {"per_class": True, **LOGITS}
    plain, segmented = ge.Accumulator(defer_checks=True, **options), ge.Accumulator(**options)
    for rows in BATCHES:
        batch = put(truth[rows]), {name: put(model[rows]) for name, model in models.items()}
        plain.update(*batch)
        segmented.update(*batch, by=by[rows])
    assert_equals_one_call(plain, truth, models, **options)
    assert_equals_one_call(segmented, truth, models, by=by, **options)


def test_both_back_ends_check_each_other(to_gpu):
    truth, logits, options = JOBS["images"]
    assert_equals_one_call(
        fed(ge.Accumulator(backend="both", **options), to_gpu, truth, logits), truth, logits, **options
    )


def test_the_sums_of_a_matrix_fit_a_small_memory_limit(put):
    truth, logits, _ = class_rows(ROWS, 70)
    with ge.config(memory_limit="30kB"):
        report = fed(ge.Accumulator(**LOGITS), put, truth, logits, batches=[slice(None)] * 5).result()
    assert report.to_dict() == close(matrix_values(truth, logits))


@deferred_or_not
def test_kept_rows_are_refused_once_they_outgrow_the_memory_limit(put, defer):
    total = ge.Accumulator(metrics="roc_auc", logits=True, defer_checks=defer)

    def epoch():
        for seed in range(10):
            total.update(*map(put, binary_logits(500, seed)[:2]))
        if defer:
            total.result()

    with ge.config(memory_limit="30kB"), pytest.raises(ge.InputError, match="memory_limit"):
        epoch()


@each_job
def test_a_refused_batch_changes_nothing(put, job):
    truth, model, options = JOBS[job]
    total = ge.Accumulator(**options)
    for rows in (slice(0, 20), slice(20, ROWS)):
        with pytest.raises(ge.InputError, match=sixth_row(job)):
            total.update(put(truth[rows]), put(spoiled(model[rows], 5)))
        total.update(put(truth[rows]), put(model[rows]))
    assert_equals_one_call(total, truth, model, **options)


def test_a_bad_second_model_leaves_the_first_unchanged(put):
    truth, logits, _ = JOBS["logits"]
    total = ge.Accumulator(**LOGITS)
    total.update(put(truth), {"a": put(logits), "b": put(logits)})
    with pytest.raises(ge.InputError, match=r"model 'b' .*row 5"):
        total.update(put(truth), {"a": put(-logits), "b": put(spoiled(logits, 5))})
    assert_equals_one_call(total, truth, {"a": logits, "b": logits}, **LOGITS)


def test_a_refused_first_batch_does_not_fix_the_classes(put):
    truth, logits, _ = JOBS["logits"]
    total = ge.Accumulator(**LOGITS)
    with pytest.raises(ge.InputError, match="y_true"):
        total.update(put(truth), put(logits[:, :3]))
    assert_equals_one_call(fed(total, put, truth, logits), truth, logits, **LOGITS)


@each_job
def test_result_names_the_first_bad_batch_until_reset(put, job):
    truth, model, options = JOBS[job]
    total = fed(ge.Accumulator(defer_checks=True, **options), put, truth, spoiled(model, [13, 15, 31]))
    for _ in range(2):
        with pytest.raises(ge.InputError, match=f"^batch 3 .*{sixth_row(job)}"):
            total.result()
        total.update(put(truth), put(model))
    total.reset()
    assert_equals_one_call(fed(total, put, truth, model), truth, model, **options)


@pytest.mark.parametrize(
    ("job", "position", "bad", "message"),
    [
        ("logits", 0, 5, "y_true"),
        ("logits", 0, -1, "y_true"),
        ("logits", 1, np.inf, "predictions"),
        ("logit", 1, -np.inf, "predictions"),
        ("logits", 2, -1, "sample_weight"),
        ("logit", 0, 2, "y_true"),
        ("probability", 1, 1.5, r"\[0, 1\]"),
        ("probabilities", 1, 1.5, r"\[0, 1\]"),
        ("amounts", 0, np.inf, "y_true"),
        ("multilabel", 0, 2, "y_true"),
    ],
)
def test_a_deferred_refusal_names_its_cause(put, job, position, bad, message):
    truth, model, options = JOBS[job]
    arrays = [truth.copy(), model.copy(), np.ones(ROWS)]
    arrays[position][32] = bad
    total = fed(ge.Accumulator(defer_checks=True, **options), put, *arrays)
    with pytest.raises(ge.InputError, match=f"^batch 4 .*{message}"):
        total.result()


def test_a_deferred_refusal_survives_saving_and_merging(put, tmp_path):
    truth, logits, _ = JOBS["logits"]
    good, bad = (ge.Accumulator(defer_checks=True, **LOGITS) for _ in range(2))
    fed(bad, put, truth, logits).result()  # batches are still counted from the start
    fed(bad, put, truth, spoiled(logits, 9)).save(tmp_path / "bad.npz")
    fed(good, put, truth, logits).merge(bad)
    for total in (
        bad,
        good,
        ge.load(tmp_path / "bad.npz"),
        pickle.loads(pickle.dumps(bad)),
        bad.all_gather(),
    ):
        with pytest.raises(ge.InputError, match=r"batch 8 .*row 1"):
            total.result()


@deferred_or_not
@pytest.mark.parametrize(
    ("rows", "columns", "message"), [(ROWS - 1, 5, "rows"), (ROWS, 6, "columns"), (ROWS, 4, "columns")]
)
def test_a_wrong_shape_is_refused_at_once_and_changes_nothing(put, rows, columns, message, defer):
    truth, logits, _ = JOBS["logits"]
    total = fed(ge.Accumulator(defer_checks=defer, **LOGITS), put, truth, logits)
    with pytest.raises(ge.InputError, match=message):
        total.update(put(truth % 4), put(np.zeros((rows, columns), "f4")))
    assert_equals_one_call(total, truth, logits, **LOGITS)


def memory_of(array):
    return array._values if isinstance(array, StandInArray) else array


@deferred_or_not
@each_job
def test_the_loader_may_refill_a_batch(put, job, defer):
    truth, model, options = JOBS[job]
    total = ge.Accumulator(defer_checks=defer, **options)
    for rows in BATCHES:
        arrays = put(truth[rows]), put(model[rows])
        total.update(*arrays)
        for array in arrays:
            memory_of(array).fill(1)
    assert_equals_one_call(total, truth, model, **options)


@pytest.mark.parametrize("job", ["amounts", "ranked logit", "logits", "images", "multilabel"])
def test_no_reference_to_a_batch_is_kept(put, job):
    truth, model, options = JOBS[job]
    total = ge.Accumulator(defer_checks=True, **options)
    for scores in (model, model, spoiled(model, 5)):
        arrays = put(truth), put(scores)
        total.update(*arrays)
        references = [weakref.ref(memory_of(array)) for array in arrays]
        del arrays
        if any(reference() is not None for reference in references):
            gc.collect()  # slow, and needed only where an error has left a cycle
        assert [reference() is None for reference in references] == [True, True]


@each_job
def test_saving_mid_epoch(put, job, tmp_path):
    truth, model, options = JOBS[job]
    total = fed(ge.Accumulator(defer_checks=True, **options), put, truth, model, batches=BATCHES[:3])
    total.save(tmp_path / "total.npz")
    for resumed in (ge.load(tmp_path / "total.npz"), total):
        assert_equals_one_call(fed(resumed, put, truth, model, batches=BATCHES[3:]), truth, model, **options)


def test_reset_forgets_the_rows_and_their_classes(put):
    total = fed(ge.Accumulator(**LOGITS), put, *JOBS["logits"][:2])
    report = total.result()
    total.update(*map(put, JOBS["logits"][:2]))
    total.reset()
    with pytest.raises(ge.InputError, match="no rows"):
        total.result()
    truth, logits, _ = class_rows(ROWS, 7)
    assert fed(total, put, truth, logits).result().to_dict() == close(matrix_values(truth, logits))
    assert report.to_dict() == close(matrix_values(*JOBS["logits"][:2]))


@pytest.mark.parametrize(
    "search",
    [
        {"objective": "f1"},
        {"objective": "recall", "at_least": {"precision": 0.9}},
        {"objective": "cost", "fp_cost": 1, "fn_cost": 5},
    ],
)
def test_best_threshold_equals_one_call(put, search):
    truth, logits, weights = binary_logits(ROWS)
    scores = expit(logits)
    total = fed(ge.Accumulator(metrics="roc_auc", defer_checks=True), put, truth, scores, weights)
    expected = ge.best_threshold(truth, scores, sample_weight=weights, **search)
    found = total.best_threshold(**search)
    assert (found.threshold, found.value) == (expected.threshold, close(expected.value))


@pytest.mark.parametrize("job", ["logit", "two logits"])
def test_the_best_threshold_of_logits_is_a_probability_that_gives_its_value(put, job):
    truth, model, _ = JOBS[job]
    logits = model if model.ndim == 1 else model[:, 1].astype("f8") - model[:, 0]
    found = fed(ge.Accumulator(logits=True), put, truth, model).best_threshold("f1")
    expected = ge.best_threshold(truth, logits, "f1")
    assert [found.threshold, found.value] == close([expit(float(expected.threshold)), expected.value])
    assert ge.evaluate(truth, model, logits=True, threshold=found.threshold).value("f1") == found.value


def test_best_threshold_says_what_it_lacks():
    truth, logits, options = JOBS["logit"]
    with pytest.raises(ge.InputError, match="no rows"):
        ge.Accumulator().best_threshold()
    with pytest.raises(ge.InputError, match="add roc_auc to metrics"):
        fed(ge.Accumulator(**options), np.array, truth, logits).best_threshold()
    with pytest.raises(ge.InputError, match="binary task"):
        fed(ge.Accumulator(logits=True), np.array, *JOBS["logits"][:2]).best_threshold()
    total = ge.Accumulator()
    total.update(truth, {"a": logits, "b": -logits})
    with pytest.raises(ge.InputError, match="model must be one of 'a', 'b'"):
        total.best_threshold()
    assert total.best_threshold(model="b")[:2] == ge.best_threshold(truth, -logits)[:2]


@pytest.mark.parametrize(
    ("job", "metrics"),
    [
        ("logit", ["roc_auc", "recall", "average_precision", "f1"]),
        ("logit", ["accuracy", "f1"]),
        ("probability", ["recall", "f1"]),
        ("two labels", ["accuracy", "mcc"]),
        ("labels", ["accuracy", "f1_macro"]),
        ("named logits", ["accuracy", "f1_macro"]),
        ("logits", ["roc_auc", "log_loss"]),
        ("images", ["accuracy", "jaccard_macro"]),
        ("multilabel", ["f1_macro"]),
    ],
)
def test_intervals_equal_those_of_one_call(put, job, metrics):
    truth, model, options = JOBS[job]
    options = options | {"metrics": metrics, "ci": 0.9, "resamples": 20, "seed": 3}
    total = fed(ge.Accumulator(defer_checks=True, **options), put, truth, model, batches=BATCHES[:3])
    total = fed(pickle.loads(pickle.dumps(total)), put, truth, model, batches=BATCHES[3:])
    assert_equals_one_call(total, truth, model, **options)


@pytest.mark.parametrize("metrics", [["f1"], ["average_precision"]])
def test_dropped_rows_keep_their_place_in_a_bootstrap(put, metrics):
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 2, 120), random.random(120)
    scores[[0, 7, 61, 119]] = np.nan
    options = {"metrics": metrics, "ci": 0.9, "resamples": 20, "missing": "drop"}
    first, second = ge.Accumulator(**options), ge.Accumulator(**options)
    for total, rows in ((first, slice(20)), (first, slice(20, 60)), (second, slice(60, None))):
        total.update(put(truth[rows]), put(scores[rows]))
    first.merge(pickle.loads(pickle.dumps(second)))
    assert_equals_one_call(first, truth, scores, **options)


def test_intervals_take_frequencies_and_refuse_other_weights(put):
    truth, logits, _ = JOBS["logit"]
    counts, options = np.arange(ROWS) % 4, {"metrics": ["roc_auc", "recall"], "logits": True, "ci": 0.9}
    with pytest.raises(ge.InputError, match='weight_kind="frequency"'):
        fed(ge.Accumulator(**options), put, truth, logits, counts)
    total = fed(ge.Accumulator(weight_kind="frequency", **options), put, truth, logits, counts)
    assert_equals_one_call(total, truth, logits, counts, weight_kind="frequency", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci": 0.9, "metrics": ["accuracy", "log_loss"]}, r"intervals \(ci\) for log_loss .*evaluate"),
        ({"ci": 0.9, "metrics": "top_k_accuracy(5)"}, r"intervals \(ci\) for top_k_accuracy\(5\)"),
        ({"ci": 0.9, "metrics": "mse"}, r"intervals \(ci\) for a regression"),
        ({"ci": 95}, "ci must be"),
        ({"defer_checks": "no"}, "defer_checks must be True or False"),
        ({"class_axis": "channels"}, "class_axis must be"),
        ({"task": "multilabel", "ignore_label": 255}, "ignore_label does not apply"),
    ],
)
def test_a_bad_option_is_refused_before_any_batch(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.Accumulator(**options)


@pytest.mark.parametrize("option", [{"logits": True}, {"ignore_label": 3}, {"ci": 0.9}])
def test_other_options_do_not_merge(option):
    with pytest.raises(ge.InputError, match=f"different {next(iter(option))}"):
        ge.Accumulator().merge(ge.Accumulator(**option))


def test_a_binary_epoch_against_scikit_learn(put):
    truth, logits, weights = binary_logits(ROWS)
    total = fed(ge.Accumulator(metrics=BINARY_METRICS, logits=True), put, truth, logits, weights)
    assert total.result().to_dict() == close(binary_values(truth, logits, weights))
