"""What a test may find missing: a skip for a user, a failure where GPUEVAL_TEST_REQUIRE lists the need."""

import importlib
import importlib.util
import os

import pytest


def require(present, need, reason):
    if not present:
        is_required = need in os.environ.get("GPUEVAL_TEST_REQUIRE", "").split(",")
        (pytest.fail if is_required else pytest.skip)(reason)


def framework(name):
    """Import a module of torch or JAX."""
    package = name.partition(".")[0]
    require(importlib.util.find_spec(package), "frameworks", f"{package} is not installed")
    return importlib.import_module(name)
