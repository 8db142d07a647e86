"""A pytest plugin that prints each failure at once, so that a run which must be killed loses none."""

import sys

import pytest

PREFIX = "FAILED NOW "


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        print(f"\n{PREFIX}{report.nodeid}\n{report.longreprtext}", file=sys.__stdout__, flush=True)
