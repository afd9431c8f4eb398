import numpy as np
import pytest
from artists import artists, places

from mercer import kernels, plot

X = np.random.default_rng(0).normal(size=(60, 2))


def test_the_section_and_the_spectrum():
    ax = plot.kernel(kernels.Gaussian(gamma=2), X[:, :1], x=[0.5])
    x, values = artists(ax, "section")[0].get_data()
    np.testing.assert_allclose(values, np.exp(-2 * (x - 0.5) ** 2), atol=1e-12)
    assert places(ax, "x") == {(0.5, 1.0)}
    expected = np.linalg.eigvalsh(np.exp(-2 * (X[:, :1] - X[:, 0]) ** 2))[::-1]
    np.testing.assert_allclose(artists(ax.figure.axes[1], "spectrum")[0].get_ydata()[:8], expected[:8])


def test_a_sections_contours_in_the_plane():
    filled = artists(plot.kernel(kernels.Gaussian(gamma=1), X, show="section"), "section")[0]
    top = filled.get_paths()[-1].vertices
    np.testing.assert_allclose(np.exp(-((top - X[0]) ** 2).sum(axis=1)), filled.levels[-2], atol=2e-3)


def test_the_spectrum_counts_features_and_shows_negative_eigenvalues():
    ax = plot.kernel(kernels.Polynomial(degree=2), X, show="spectrum")
    assert len(artists(ax, "spectrum")[0].get_ydata()) == 6
    assert not artists(ax, "negative")
    ax = plot.kernel(kernels.Sigmoid(), X, show="spectrum")
    assert artists(ax, "negative")[0].get_ydata()[0] == pytest.approx(-np.linalg.eigvalsh(np.tanh(X @ X.T))[0])


def test_a_kernel_on_strings():
    ax = plot.kernel(kernels.Spectrum(2), ["abab", "abba", "cdcd"])
    assert artists(ax, "section")[0].get_ydata().tolist() == [5, 3, 0]


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes a Kernel"):
        plot.kernel("rbf", X)
    with pytest.raises(ValueError, match="show must be"):
        plot.kernel(kernels.Linear(), X, show="all")
