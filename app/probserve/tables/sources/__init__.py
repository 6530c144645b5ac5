"""What holds a table: a CSV file, Parquet files or a frame. Each column is read through Arrow."""
