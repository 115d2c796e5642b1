"""Which calls take the most time, and on which rank: python busiest_calls.py rexec.parquet"""

import sys

import dask.dataframe

calls = dask.dataframe.read_parquet(f"{sys.argv[1]}/calls", filters=[("category", "==", "mpi")])
totals = calls.groupby(["name", "rank"])[["count", "duration_ns"]].sum()
print(totals.nlargest(10, "duration_ns").compute().to_csv(), end="")
