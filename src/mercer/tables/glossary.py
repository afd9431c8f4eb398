"""The parameters and fitted attributes that the readers of raw tables share, as their docstrings describe them."""

from mercer.docstrings import glossary

TABLES = glossary("""
X : data frame, array-like or sparse matrix of shape (n, columns)
    The rows. A pandas, Polars or Arrow table may hold numbers, categories, dates and missing cells, and after the fit
    its columns are matched by name. In a matrix of numbers, NaN marks a missing cell.
kinds : dict or None
    The columns of a table to use, by name, each with its kind. None infers them, so give them if a column is misread,
    as a code that looks like a number may be. A kind is "number", "date", "duration", "category" or "text";
    "day_first_date" or "month_first_date", for dates like 01/02/2024; "unscaled", for a number that is never
    standardised; or "string", for text that is passed on as it is, which only a string kernel can use.
missing : sequence of str
    More spellings of a missing cell, beside an empty one, "?", "NA" and the like. Name any code that stands for no
    value, such as "-999".
keep : sequence of str
    The columns of a table to use although they look like IDs or row numbers, which are otherwise left out.
day_first : bool or None
    Whether 01/02/2024 is in February. Set it if no date in the table shows the order; an error then asks for it.
encoder_ : mercer.io.TableEncoder or None
    What read the columns of a table, and has their `kinds_`. It is None for a matrix.
n_rows_ : int
    The number of training rows, less any of weight 0.
""")
