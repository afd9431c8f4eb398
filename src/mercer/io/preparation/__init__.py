"""From a raw table to features that a kernel can use, and from a model's scores back to answers."""
