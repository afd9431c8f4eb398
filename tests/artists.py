"""Reading back what a plot drew, by the artists' gids."""

import numpy as np


def artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def places(ax, *gids):
    """The points of some scatters, as a set of pairs."""
    return {tuple(place) for gid in gids for artist in artists(ax, gid) for place in artist.get_offsets().tolist()}


def rows(X):
    return set(map(tuple, np.asarray(X, float).tolist()))


def vertices(ax, gid):
    return np.concatenate([path.vertices for artist in artists(ax, gid) for path in artist.get_paths()])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]
