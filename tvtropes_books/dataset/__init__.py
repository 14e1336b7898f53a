"""The storage format of entries and tables: schema, rows, Parquet, splits and loading."""
