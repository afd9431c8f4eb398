import pytest


def pytest_collection_modifyitems(items):
    """A fit that stops short, or a numerical warning, fails any test that does not expect it."""
    for item in items:
        for rule in ("error::sklearn.exceptions.ConvergenceWarning", "error::RuntimeWarning:mercer.*"):
            item.add_marker(pytest.mark.filterwarnings(rule), append=False)
