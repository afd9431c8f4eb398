"""The columns of a raw table: what each holds, and the features that it gives."""
