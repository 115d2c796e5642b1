"""Questions to DuckDB, about Parquet tables."""

import duckdb


def ask(folder, *statements):
    """Returns a list of row tuples for each statement."""
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        for table in folder.glob("[a-z]*"):
            database.read_parquet(f"{table}/*.parquet").create_view(table.name)
        return [database.sql(statement).fetchall() for statement in statements]


def contents(folder, pattern="**/*"):
    files = (path for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}
