"""A truth of any shape, `class_axis` and `ignore_label`. Each must equal the flat rows that count."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import gpueval as ge
from tests.evaluation.test_logits import (
    BINARY_METRICS,
    MATRIX_METRICS,
    WIDTHS,
    assert_same_records,
    binary_logits,
    binary_values,
    class_rows,
    cross_entropies,
    matrix_values,
    of_logits,
)
from tests.needs import framework
from tests.oracles import close, regression_metrics

SHAPE, ROWS = (2, 3, 7), 42


def as_images(matrix, axis=1, shape=SHAPE):
    return np.ascontiguousarray(np.moveaxis(matrix.reshape(*shape, -1), -1, axis))


def with_ignored(truth, predictions, label=255):
    """Return copies in which every fourth row is ignored and holds rubbish, and which rows count."""
    truth, predictions, counts = truth.copy(), predictions.copy(), np.arange(len(truth)) % 4 != 1
    truth[~counts] = label
    predictions[1::8], predictions[5::8] = (np.nan, np.inf) if predictions.dtype.kind == "f" else (77, -5)
    return truth, predictions, counts


def within_a_larger(array):
    larger = np.full([2 * size + 1 for size in array.shape], np.nan, array.dtype)
    view = larger[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


LAYOUTS = {
    "channels last": lambda array: np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1),
    "fortran": np.asfortranarray,
    "strided": within_a_larger,
    "cropped": lambda array: np.pad(array, 1, constant_values=np.nan)[1:-1, 1:-1, 1:-1, 1:-1],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
}


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("axis", [None, 0, 1, 2, 3, -1, -3])
def test_the_classes_may_be_on_any_axis(backend, axis, classes):
    truth, logits, _ = class_rows(ROWS, classes)
    images = as_images(logits, -1 if axis is None else axis)
    found = of_logits(truth.reshape(SHAPE), images, MATRIX_METRICS, class_axis=axis)
    assert found == close(matrix_values(truth, logits))


@pytest.mark.parametrize("rows", [4, 9])
def test_a_transposed_matrix_even_if_it_is_square(backend, rows):
    truth, logits, _ = class_rows(rows, 4)
    assert of_logits(truth, logits.T.copy(), MATRIX_METRICS, class_axis=0) == close(
        matrix_values(truth, logits)
    )


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_in_memory(backend, layout, classes):
    truth, logits, _ = class_rows(ROWS, classes)
    images = LAYOUTS[layout](as_images(logits))
    found = of_logits(np.asfortranarray(truth.reshape(SHAPE)), images, MATRIX_METRICS, class_axis=1)
    assert found == close(matrix_values(truth, logits))


@pytest.mark.parametrize("backend_option", ["cuda", "cpu", "both"])
@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_images_on_a_card(to_gpu, channels_last, classes, backend_option):
    truth, logits, _ = class_rows(ROWS, classes, dtype="f2")
    truth, logits, counts = with_ignored(truth, logits)
    images = to_gpu(as_images(logits))
    if channels_last:
        images = to_gpu(as_images(logits, -1)).swapaxes(2, 3).swapaxes(1, 2)
    options = {"class_axis": 1, "ignore_label": 255, "backend": backend_option}
    found = of_logits(to_gpu(truth.reshape(SHAPE).astype("u1")), images, MATRIX_METRICS, **options)
    assert found == close(matrix_values(truth[counts], logits[counts]))


def test_images_as_arrays_of_cupy(machine):
    truth, logits, _ = class_rows(ROWS, 5)
    padded = machine.cupy.asarray(np.pad(as_images(logits), [(0, 0), (1, 1), (0, 0), (0, 2)]))
    masks = machine.cupy.asarray(truth.reshape(SHAPE))
    found = of_logits(masks, padded[:, 1:-1, :, :-2], MATRIX_METRICS, class_axis=1)
    assert found == close(matrix_values(truth, logits))


def test_shifted_tokens_against_torch(backend):
    torch = framework("torch")
    tokens, logits, _ = class_rows(24, 70)
    tokens, logits = torch.tensor(tokens).view(3, 8), torch.tensor(logits).view(3, 8, 70).bfloat16()
    tokens[1, 5:] = -100
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].double().transpose(1, 2), tokens[:, 1:])
    found = of_logits(tokens[:, 1:], logits[:, :-1], "perplexity", ignore_label=-100)
    assert found["perplexity"] == close(loss.exp().item())


@pytest.mark.parametrize("shape", [SHAPE, (1, 6, 7), (6, 1, 7), (42, 1, 1)])
def test_a_mask_with_an_axis_of_one_channel(backend, shape):
    truth, logits, _ = class_rows(ROWS, 5)
    found = of_logits(
        truth.reshape(shape)[:, None], as_images(logits, 1, shape), MATRIX_METRICS, class_axis=1
    )
    assert found == close(matrix_values(truth, logits))


@pytest.mark.parametrize("truth_shape", [SHAPE, (2, 1, 3, 7)])
def test_a_binary_mask_of_one_channel(backend, truth_shape):
    truth, logits, _ = binary_logits(ROWS)
    found = of_logits(truth.reshape(truth_shape), logits.reshape(2, 1, 3, 7), BINARY_METRICS)
    assert found == close(binary_values(truth, logits))


def test_a_binary_mask_of_two_channels(backend):
    truth, logits, _ = class_rows(ROWS, 2)
    found = of_logits(truth.reshape(SHAPE), as_images(logits), BINARY_METRICS, class_axis=1)
    assert found == close(binary_values(truth, logits[:, 1].astype("f8") - logits[:, 0]))


def test_amounts_and_labels_of_the_truths_shape(backend):
    truth, logits, weights = class_rows(ROWS, 5)
    expected = regression_metrics(weights, logits[:, 0])
    report = ge.evaluate(weights.reshape(SHAPE), logits[:, 0].reshape(SHAPE), metrics=list(expected))
    assert report.to_dict() == close(expected)
    report = ge.evaluate(truth.reshape(SHAPE), logits.argmax(1).reshape(SHAPE), metrics="jaccard_macro")
    assert report.value("jaccard_macro") == close(sk.jaccard_score(truth, logits.argmax(1), average="macro"))


def test_probabilities_with_a_class_axis_are_numbered_and_ranked(backend):
    truth, logits, _ = class_rows(ROWS, 4, dtype="f8")
    truth[truth == 2] = 0
    probabilities = softmax(logits, 1)
    report = ge.evaluate(truth.reshape(SHAPE), as_images(probabilities), class_axis=1)
    areas = [sk.roc_auc_score(truth == label, probabilities[:, label]) for label in (0, 1, 3)]
    assert report.value("roc_auc") == close(np.mean(areas))
    assert report.value("log_loss") == close(cross_entropies(truth, logits).mean())


@pytest.mark.parametrize("shape", [SHAPE, (ROWS,), (2, 1, 3, 7)])
def test_weights_and_segments_of_the_truths_shape(backend, shape):
    truth, logits, weights = class_rows(ROWS, 5)
    by = np.where(np.arange(ROWS) % 3, "day", "night")
    options = {"sample_weight": weights.reshape(shape), "by": {"time": by.reshape(shape)}, "class_axis": 1}
    found = of_logits(truth.reshape(SHAPE), as_images(logits), MATRIX_METRICS, **options)
    expected = matrix_values(truth, logits, weights)
    for time in ("day", "night"):
        of_time = matrix_values(truth[by == time], logits[by == time], weights[by == time])
        expected |= {f"{name}/time={time}": value for name, value in of_time.items()}
    assert found == close(expected)


@pytest.mark.parametrize("classes", WIDTHS)
@pytest.mark.parametrize("label", [255, -100, 0])
def test_ignored_rows_are_left_out_whatever_they_hold(backend, label, classes):
    truth, logits, weights = class_rows(ROWS, classes)
    truth, logits, _ = with_ignored(truth, logits, label)
    counts, options = truth != label, {"class_axis": 1, "ignore_label": label, "sample_weight": weights}
    report = ge.evaluate(
        truth.reshape(SHAPE), as_images(logits), metrics=MATRIX_METRICS, logits=True, **options
    )
    assert report.to_dict() == close(matrix_values(truth[counts], logits[counts], weights[counts]))
    assert {record["rows"] for record in report.to_records()} == {counts.sum()}


@pytest.mark.parametrize("dtype", ["i1", "i8", "f4"])
def test_an_ignored_label_leaves_a_binary_task(backend, dtype):
    truth, logits, counts = with_ignored(*binary_logits(ROWS)[:2], label=-1)
    found = of_logits(truth.astype(dtype), logits, BINARY_METRICS, ignore_label=-1)
    assert found == close(binary_values(truth[counts], logits[counts]))


def test_an_ignored_row_brings_no_class_and_no_segment(backend):
    truth, logits, _ = class_rows(ROWS, 4)
    truth, predicted, counts = with_ignored(truth, logits.argmax(1))
    by, options = np.where(counts, "real", "padding"), {"metrics": "f1_macro", "per_class": True}
    found = ge.evaluate(truth, predicted, by=by, ignore_label=255, **options)
    assert (
        found.to_records()
        == ge.evaluate(truth[counts], predicted[counts], by=by[counts], **options).to_records()
    )


def test_a_prediction_of_the_ignored_label_is_wrong(backend):
    report = ge.evaluate([0, 1, 2, 9], [0, 9, 2, 9], metrics="accuracy", ignore_label=9)
    assert report.value("accuracy") == close(2 / 3)


def test_an_ignored_amount(backend):
    assert ge.evaluate([1.5, -1, 4], [2, np.nan, 2], metrics="mae", ignore_label=-1).value("mae") == 1.25


def test_an_ignored_word(backend):
    truth, predicted = ["cat", "void", "dog", "elk", "void"], ["cat", None, "cat", "elk", "owl"]
    report = ge.evaluate(truth, predicted, metrics="recall_macro", ignore_label="void")
    assert report.value("recall_macro") == close(2 / 3)
    report = ge.evaluate(["no", "?", "yes"], [0.2, np.nan, 0.9], pos_label="yes", ignore_label="?")
    assert report.value("roc_auc") == 1


def test_an_ignored_word_is_no_column_of_a_matrix(backend):
    truth, logits, counts = with_ignored(*class_rows(ROWS, 3)[:2], label=3)
    found = of_logits(np.array(["a", "c", "d", "b"])[truth], logits, MATRIX_METRICS, ignore_label="b")
    assert found == close(matrix_values(truth[counts], logits[counts]))


def test_nulls_are_not_the_ignored_label(backend):
    truth, predicted = pd.array([1, None, 0, 2, 2], "Int64"), pd.array([1, 1, None, 2, 1], "Int64")
    options = {"task": "multiclass", "metrics": "accuracy", "ignore_label": 0}
    with pytest.raises(ge.InputError, match=r"y_true is null .*row 1"):
        ge.evaluate(truth, predicted, **options)
    report = ge.evaluate(truth, predicted, missing="drop", **options)
    assert report.value("accuracy") == close(2 / 3)
    assert "1 of 4 rows had a missing value and were dropped." in report.notes


def test_masked_elements_of_an_image_are_missing(backend):
    truth, logits, _ = class_rows(ROWS, 5)
    masks, images = np.ma.array(truth.reshape(SHAPE), mask=False), np.ma.array(as_images(logits), mask=False)
    masks[0, 1, 2] = images[1, 4, 0, 3] = np.ma.masked
    found = of_logits(masks, images, MATRIX_METRICS, class_axis=1, missing="drop")
    assert found == close(matrix_values(np.delete(truth, [9, 24]), np.delete(logits, [9, 24], 0)))


def test_a_label_that_the_type_cannot_hold_ignores_nothing(backend):
    truth = np.array([0, 255, 156, 0], "u1")
    for label in (-1, -100, 256):
        report = ge.evaluate(truth, [0, 255, 0, 156], metrics="accuracy", ignore_label=label)
        assert (report.value("accuracy"), report.to_records()[0]["rows"]) == (0.5, 4)


def test_all_rows_ignored(backend):
    with pytest.raises(ge.InputError, match="all 3 rows have the ignore_label 255"):
        of_logits([255] * 3, np.zeros((3, 4)), "accuracy", ignore_label=255)


def test_a_bad_row_is_numbered_among_all_elements(backend):
    truth, logits, _ = with_ignored(*class_rows(ROWS, 5)[:2])
    logits[30, 2] = np.nan
    with pytest.raises(ge.InputError, match="row 30"):
        of_logits(truth.reshape(SHAPE), as_images(logits), "accuracy", class_axis=1, ignore_label=255)


@pytest.mark.parametrize("metric", ["accuracy", "log_loss", "f1_macro", "top_k_accuracy(2)"])
def test_compare_takes_images_with_an_ignored_label(backend, metric):
    truth, logits, counts = with_ignored(*class_rows(ROWS, 4)[:2])
    models = {"a": logits, "b": logits + class_rows(ROWS, 4, seed=1)[1]}
    images, options = {name: as_images(model) for name, model in models.items()}, {"resamples": 20}
    options |= {"metric": metric, "logits": True}
    [found] = ge.compare(truth.reshape(SHAPE), images, class_axis=1, ignore_label=255, **options).to_records()
    [flat] = ge.compare(
        truth[counts], {name: model[counts] for name, model in models.items()}, **options
    ).to_records()
    if found["method"] == "bootstrap":  # a row is drawn by its position, and ignored rows keep theirs
        assert found["difference"] == close(flat["difference"])
    else:
        assert_same_records([found], [flat])


@pytest.mark.parametrize("axis", [1, -1])
def test_images_are_scored_in_parts_under_a_memory_limit(backend, axis):
    shape = 3, 9, 41
    truth, logits, counts = with_ignored(*class_rows(np.prod(shape), 5)[:2])
    with ge.config(memory_limit="20kB"):
        options = {"class_axis": axis, "ignore_label": 255}
        found = of_logits(truth.reshape(shape), as_images(logits, axis, shape), MATRIX_METRICS, **options)
    assert found == close(matrix_values(truth[counts], logits[counts]))


def test_planes_that_cross_the_tiles_of_the_cpu():
    shape = 3, 211, 209
    truth, logits, _ = class_rows(np.prod(shape), 4)
    truth, logits, counts = with_ignored(truth, logits)
    options = {"class_axis": 1, "ignore_label": 255, "backend": "cpu"}
    found = of_logits(truth.reshape(shape), as_images(logits, 1, shape), MATRIX_METRICS, **options)
    assert found == close(matrix_values(truth[counts], logits[counts]))


@pytest.mark.parametrize("layout", ["plain", "channels last", "shifted tokens"])
@pytest.mark.parametrize("in_batches", [False, True])
def test_the_cpu_makes_no_copy_of_the_batch(in_batches, layout):
    truth, logits, _ = class_rows(4 * 64 * 64, 256, dtype="f2")
    truth, scores, axis = truth.reshape(4, 64, 64), as_images(logits, 1, (4, 64, 64)), 1
    if layout == "channels last":
        scores = LAYOUTS[layout](scores)
    if layout == "shifted tokens":
        truth, scores, axis = truth.reshape(4, -1)[:, 1:], logits.reshape(4, -1, 256)[:, :-1], -1
    options = {"metrics": MATRIX_METRICS, "logits": True, "class_axis": axis, "ignore_label": 255}

    def score():
        with ge.config(backend="cpu", threads=1):
            if in_batches:
                return ge.Accumulator(**options).update(truth, scores)
            return ge.evaluate(truth, scores, **options)

    score()  # compiles
    tracemalloc.start()
    try:
        score()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < scores.nbytes / 4


def test_the_inputs_are_not_modified(backend):
    truth, logits, _ = with_ignored(*class_rows(ROWS, 5)[:2])
    masks, images = truth.reshape(SHAPE).copy(), as_images(logits)
    of_logits(masks, images, None, class_axis=1, ignore_label=255)
    np.testing.assert_array_equal(masks.ravel(), truth)
    np.testing.assert_array_equal(images, as_images(logits))


@pytest.mark.parametrize(
    ("model_shape", "options", "message"),
    [
        ((2, 5, 3, 7), {}, r"shape \(2, 5, 3, 7\), but the truth has \(2, 3, 7\).*class_axis"),
        ((2, 5, 7, 3), {"class_axis": 1}, r"shape \(2, 5, 7, 3\), but the truth has \(2, 3, 7\)"),
        ((2, 7, 3), {}, r"shape \(2, 7, 3\), but the truth has \(2, 3, 7\)"),
        ((2, 0, 3, 7), {"class_axis": 1}, r"shape \(2, 0, 3, 7\)"),
        ((2, 5, 3, 7), {"class_axis": 4}, "no axis 4"),
        ((2, 5, 3, 7), {"class_axis": -5}, "no axis -5"),
        ((2, 5, 3, 7), {"class_axis": 1.0}, "class_axis must be the number of an axis"),
        ((2, 5, 3, 7), {"class_axis": True}, "class_axis must be the number of an axis"),
        ((2, 3, 7, 5), {"sample_weight": np.ones((2, 7, 3))}, r"sample_weight .*\(2, 7, 3\)"),
        ((2, 3, 7, 5), {"sample_weight": np.ones(2)}, "sample_weight"),
        ((2, 3, 7, 5), {"by": np.ones((3, 2, 7))}, r"by .*\(3, 2, 7\)"),
        ((2, 3, 7, 5), {"ignore_label": 0.5}, "ignore_label must be text, or a whole number"),
        ((2, 3, 7, 5), {"ignore_label": np.nan}, "ignore_label must be text, or a whole number"),
        ((2, 3, 7, 5), {"ignore_label": [0, 255]}, "ignore_label must be text, or a whole number"),
        ((2, 3, 7, 5), {"ignore_label": "255"}, "ignore_label"),
    ],
)
def test_a_bad_shape_or_option_is_refused(model_shape, options, message):
    with pytest.raises(ge.InputError, match=message):
        of_logits(np.zeros(SHAPE, int), np.zeros(model_shape), "accuracy", **options)


def test_a_class_axis_that_is_not_used_is_answered():
    report = ge.evaluate([0, 1, 1], [0.2, 0.4, 0.9], class_axis=1)
    assert any("class_axis is not used" in note for note in report.notes)
