"""The time and memory of comparing rows in PostgreSQL, beside fetching them and comparing them in Parquet.

    python benchmarks/database.py [ROWS]

It starts its own server, and needs the `postgres` extra and Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import servers

TABLE = """CREATE UNLOGGED TABLE orders AS SELECT
    date '2024-01-01' + (i * 30::bigint / {rows})::int AS day,
    (exp(3 * random()) + 1)::numeric(8, 2) AS price, (1 + 9 * random() ^ 2)::int AS items,
    random() AS score, -ln(1 - random()) AS weight,
    CASE WHEN random() > 0.05 THEN 60 * random() END AS minutes,
    random() < 0.7 AS paid, 'town ' || (40 * random() ^ 2)::int AS town,
    timestamptz '2020-01-01 00:00+00' + random() * interval '1000 days' AS joined, 100 * random() AS discount
FROM generate_series(0, {rows} - 1) AS i"""
HALVES = {"a.parquet": "day < '2024-01-16'", "b.parquet": "day >= '2024-01-16'"}
FETCH = f"""
import sys
from adbc_driver_postgresql import dbapi
with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    for where in {list(HALVES.values())}:
        for batch in cursor.execute("SELECT * FROM orders WHERE " + where).fetch_record_batch():
            pass
"""
EXPORT = f"""
import sys, polars as pl
from adbc_driver_postgresql import dbapi
with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    for name, where in {HALVES}.items():
        table = cursor.execute("SELECT * FROM orders WHERE " + where).fetch_arrow_table()
        price = pl.Series("price", table["price"].cast("string")).cast(pl.Decimal(8, 2))
        pl.DataFrame(table.drop(["price"])).insert_column(1, price).write_parquet(name)
"""


def measured(folder, *words):
    """Return the output, the seconds, the CPU seconds and the peak MB of a new Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *words], cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("A step failed.")
    return output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(rows=5_000_000):
    compare = "-m", "discrepant", "compare", "--json", "--seed", "0"
    with servers.postgresql() as address, tempfile.TemporaryDirectory() as folder:
        settings = (
            "synchronize_seqscans = off",
            "max_parallel_workers_per_gather = 0",
        )  # for one order of rows
        servers.execute(address, *(f"ALTER DATABASE postgres SET {setting}" for setting in settings))
        servers.execute(address, "SELECT setseed(0)", TABLE.format(rows=rows))
        measured(folder, "-c", EXPORT, address)
        measured(folder, *compare, *HALVES)  # so that no timed run has to compile
        wheres = [word for where in HALVES.values() for word in ("--where", where)]
        runs = {
            "Fetch with the driver alone": measured(folder, "-c", FETCH, address),
            "Compare from PostgreSQL": measured(folder, *compare, address, "--table", "orders", *wheres),
            "Compare from Parquet": measured(folder, *compare, *HALVES),
        }
    fetch, database, parquet = runs.values()
    first, second = (json.loads(run[0]) for run in (database, parquet))
    distances = [
        {c["name"]: round(c["distance"], 9) for c in result["columns"]} for result in (first, second)
    ]
    if first["pvalue"] != second["pvalue"] or distances[0] != distances[1]:
        sys.exit("The two sources gave different results.")
    print(f"| {rows:,} rows | Seconds | CPU seconds | Peak MB |")
    for name, (_, seconds, cpu, megabytes) in runs.items():
        print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {megabytes:,.0f} |")
    ratios = " | ".join(f"{database[k] / (fetch[k] + parquet[k]):.2f}" for k in (1, 2))
    print(f"| PostgreSQL over the sum of the other two | {ratios} | |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
