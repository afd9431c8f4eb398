"""An estimator together with the preparation that its kernel needs of a raw table."""
