"""The page's title, paired tests, thresholds and confusion matrices."""

import html
import pickle
import re

import numpy as np
import pytest

import gpueval as ge

pytest.importorskip("matplotlib")

_random = np.random.default_rng(0)
TRUTH = _random.integers(0, 2, 400)
MODELS = {
    name: lead * TRUTH + (1 - lead) * _random.random(400) for name, lead in [("weak", 0.1), ("strong", 0.4)]
}


def section(page, heading):
    """Return the words of one section."""
    text = re.search(f"<h2>{re.escape(heading)}</h2>(.*?)<h2>", page, re.S)[1]
    return " ".join(html.unescape(re.sub("<.*?>", " ", text)).split())


@pytest.mark.parametrize("plots", [False, True])
def test_the_sections_agree_with_the_calls(backend, plots):
    cuts = {"weak": 0.3, "strong": 0.6}
    report = ge.evaluate(TRUTH, MODELS, metrics=["roc_auc", "f1"], threshold=cuts, plots=plots)
    page = (pickle.loads(pickle.dumps(report)) if plots else report).to_html()
    [test] = ge.compare(TRUTH, {name: MODELS[name] for name in ("strong", "weak")}).to_records()
    tests = section(page, "Is the lead real?")
    assert f"strong leads weak by {test['difference']:.4f} in roc_auc, which is more than chance" in tests
    assert f"[{test['lower']:.4f}, {test['upper']:.4f}]" in tests
    for name, cut in cuts.items():
        (tn, fp), (fn, tp) = ge.confusion(TRUTH, MODELS[name], threshold=cut).matrix
        assert f"{name} {cut} {tp + fp} {tp} {fp} {fn}" in section(page, "Thresholds")
        assert f"{name} true \\ predicted 0 1 0 {tn} {fp} 1 {fn} {tp}" in section(page, "Confusion matrices")


def test_segments_that_the_page_does_not_test_cost_no_significance():
    by = np.arange(400) % 25
    cuts = ge.best_thresholds(TRUTH, MODELS, by=by)
    page = ge.evaluate(TRUTH, MODELS, metrics="f1", by=by, threshold=cuts).to_html()
    assert "which is more than chance" in section(page, "Is the lead real?")


def test_no_lead_in_bias_is_claimed():
    truth = MODELS["weak"]
    page = ge.evaluate(truth, {"high": truth + 1, "low": truth - 1.1}, metrics="bias").to_html()
    assert "not tested" in section(page, "Is the lead real?")


def test_a_lead_that_could_be_chance():
    page = ge.evaluate([1, 2, 3, 4.5], {"a": [1, 3, 3, 5], "b": [2, 2, 2, 4]}, metrics="mae").to_html()
    assert "a leads b by 0.2500 in mae, which is no more than chance" in section(page, "Is the lead real?")


def test_the_tests_use_the_costs_as_they_were_at_the_call():
    amounts = np.arange(400.0)
    report = ge.evaluate(TRUTH, MODELS, metrics="cost", fn_cost=amounts)
    amounts[:] = 0
    lead = report.value("cost", model="weak") - report.value("cost", model="strong")
    tests = section(report.to_html(), "Is the lead real?")
    assert f"strong leads weak by {lead:,.0f}" in tests
    lower, upper = re.search(r"that lead is \[(\S+) (\S+)\]", tests.replace(",", "")).groups()
    assert float(lower) < lead < float(upper)


def test_a_pickled_report_has_no_rows_to_test():
    page = pickle.loads(pickle.dumps(ge.evaluate(TRUTH, MODELS, metrics="f1"))).to_html()
    assert "plots=True" in section(page, "Is the lead real?")


def test_users_text_stays_text():
    truth = np.where(TRUTH, "<script>", "<img src=x>")
    models = {f"<b onclick=x>{name}": scores for name, scores in MODELS.items()}
    page = ge.evaluate(truth, models, pos_label="<script>").to_html(title="</title><script>{{ 7 * 7 }}")
    assert not re.search("<script|<img|<b ", page)
    assert "<h1>&lt;/title&gt;&lt;script&gt;{{ 7 * 7 }}</h1>" in page
