"""The parameters that several pictures take."""

from mercer.docstrings import glossary

SHARED = glossary("""
model : estimator
    A fitted model, or a pipeline, a search or a prepared model that holds one.
X : array-like, sparse matrix or data frame of shape (n, features)
    The rows to draw, as `predict` takes them. They need not be the training rows.
features : int, str, or a list of one or two of them
    The axes, by position or by column name. By default they are the two columns of numbers that, each by itself, say
    most about y.
at : one row
    Where the other features are held: by default at their medians, or commonest values. The marks on a point are
    those of its whole row, so in a slice a point may lie across the boundary and still be right.
legend : bool
    Whether to put a legend under the axes. Turn it off for all but one of several panels.
ax : matplotlib.axes.Axes
    Where to draw; by default, in a new figure.
""")
