import doctest
import importlib

import pytest

import jaccal

MODULES = sorted({getattr(jaccal, name).__module__ for name in jaccal.__all__} - {"jaccal.errors"})


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_public_names_run(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed
