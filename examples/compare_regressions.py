"""Compare a linear and a tree regression by MSE, MAE and MAPE on rows that neither was fitted to."""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor

import gpueval as ge

train, test, train_truth, test_truth = train_test_split(
    *load_diabetes(return_X_y=True), test_size=0.3, random_state=0
)
models = {"linear": LinearRegression(), "tree": DecisionTreeRegressor(max_depth=3, random_state=0)}
predictions = {name: model.fit(train, train_truth).predict(test) for name, model in models.items()}

# The truth holds whole numbers, which could also be classes, so the task is named.
report = ge.evaluate(test_truth, predictions, task="regression", metrics=["mse", "mae", "mape"])
print(report)
print(f"\nBy MSE, pick {report.best('mse')}.")
