"""The job that gpueval is for: several models in a Parquet file, by segment, with intervals."""

import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gpueval.backends import cards
from tests.cli.running import run, saved
from tests.oracles import close

MODELS = {"weak": 0.5, "fair": 1.0, "strong": 2.0}


def check_main_job(rows, *options):
    random = np.random.default_rng(0)
    truth, region = (random.random(rows) < 0.2).astype("i1"), random.choice(["north", "south", "west"], rows)
    scores = {
        name: (1 / (1 + np.exp(1 - random.normal(shift * truth)))).astype("f4")
        for name, shift in MODELS.items()
    }
    arguments = [saved({"y": truth, "region": region, **scores}), "--truth", "y", "--by", "region"]
    arguments += [word for name in MODELS for word in ("--pred", name)]
    (card := cards.open_card()).kinds_run.clear()
    result = run("evaluate", *arguments, "--ci", "0.95", "--backend", "both", "--format", "json", *options)
    assert (result.exit_code, result.stderr) == (0, "")
    records = json.loads(result.stdout)["records"]
    assert card.kinds_run and len(records) == 3 * 4 * 8
    for record in records:
        assert record["lower"] <= record["value"] <= record["upper"]
        if (record["metric"], record["group"]) == ("roc_auc", {"region": "west"}):
            west = region == "west"
            assert record["value"] == close(roc_auc_score(truth[west], scores[record["model"]][west]))


def test_a_few_rows(to_gpu):
    check_main_job(600, "--resamples", "128")


@pytest.mark.large
@pytest.mark.usefixtures("cupy")
def test_ten_million_rows():
    check_main_job(10_000_000)
