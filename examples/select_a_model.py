"""Fit three classifiers on 70% of a data set, and pick one on the other 30%.

Usage: python examples/select_a_model.py [FILE]     (FILE gets the test rows' predictions, as CSV)
"""

import sys

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpueval as ge

features, benign = load_breast_cancer(return_X_y=True)
malignant = 1 - benign
train, test, train_truth, test_truth = train_test_split(
    features, malignant, test_size=0.3, stratify=malignant, random_state=0
)
models = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": RandomForestClassifier(random_state=0),
    "boosting": GradientBoostingClassifier(random_state=0),
}
scores = {name: model.fit(train, train_truth).predict_proba(test)[:, 1] for name, model in models.items()}

report = ge.evaluate(test_truth, scores)
print(report)
print(f"\nBy ROC AUC, pick {report.best('roc_auc')}.")

if len(sys.argv) > 1:
    table = np.column_stack([test_truth, *scores.values()])
    np.savetxt(sys.argv[1], table, "%.17g", ",", header=",".join(["malignant", *scores]), comments="")
