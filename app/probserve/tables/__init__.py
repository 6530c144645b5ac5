"""Operations on a table's columns: what the CSV routes and the `pdf` and `fit` commands share."""
