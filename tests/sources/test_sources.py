"""One table from every kind of source. The servers are real, and these tests start them."""

import datetime
import gc
import io
import json
import os
import pickle
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import threading
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import servers
from adbc_driver_postgresql import dbapi
from loading import load_table
from numpy.testing import assert_array_equal
from servers import HOST, PASSWORD, SECRET_KEY, execute, failing_relay, free_ports

import discrepant as dt
from discrepant._sources import fetch
from discrepant._sources.source import Source, as_frame

pytestmark = pytest.mark.usefixtures("compiled")

ROOT = Path(__file__).parents[2]
ODD, TABLE, N = 'a"; drop', 'Or"ders; --', 240
START = datetime.datetime(2024, 1, 1)


def orders():
    rng = np.random.default_rng(0)

    def with_blanks(values):
        return [None if rng.random() < 0.1 else value for value in values]

    hours = np.sort(rng.integers(4 * 24, size=N)).tolist()
    table = pl.DataFrame(
        {
            "n": rng.permutation(N) * 7,
            "price": pl.Series(with_blanks(Decimal(int(c)) / 100 for c in rng.integers(9999, size=N))),
            "at": [START + datetime.timedelta(hours=hour, microseconds=250) for hour in hours],
            "paid": with_blanks((rng.random(N) < 0.6).tolist()),
            "town": with_blanks(rng.choice(["Ayr", "bath", "O'Neil %s ?", "Zürich"], N).tolist()),
            ODD: with_blanks(rng.normal(size=N).tolist()),
        }
    )
    zoned = pl.col("at").dt.replace_time_zone("UTC")
    return table.with_columns(pl.col("price").cast(pl.Decimal(8, 2)), zoned, day=zoned.dt.date())


ORDERS = orders()


@pytest.fixture(scope="module", autouse=True)
def _no_other_server():
    """Whatever this machine has set, a client can reach only a server of these tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if re.match("AWS_|PG|.*_PROXY$", name.upper())]:
            patch.delenv(name)
        for name, value in servers.aws_variables(free_ports(1)[0]).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def postgresql():
    if not servers.postgresql_programs():
        pytest.skip("PostgreSQL's initdb is not installed")
    with servers.postgresql() as address:
        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(TABLE, ORDERS.to_arrow(compat_level=pl.CompatLevel.oldest()))
        execute(address, 'CREATE VIEW orders AS SELECT * FROM "Or""ders; --"')
        yield address


@pytest.fixture(scope="module", autouse=True)
def _starting_s3(_no_other_server, folder):
    """A new server stalls for 13 seconds, so it is filled while the first tests run."""

    def start():
        client = stack.enter_context(servers.s3())
        for path in files:
            client.put_object(Bucket="lake", Key=str(path.relative_to(folder)), Body=path.read_bytes())
        return client

    files = list(filter(Path.is_file, folder.rglob("*")))
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        yield thread.submit(start) if shutil.which("weed") else None


@pytest.fixture(scope="module")
def s3(_starting_s3):
    if _starting_s3 is None:
        pytest.skip("SeaweedFS's weed is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", _starting_s3.result().meta.endpoint_url)
        yield _starting_s3.result()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    ORDERS.write_parquet(folder / "orders.parquet")
    ORDERS.write_csv(folder / "orders.csv")
    for (day,), rows in ORDERS.partition_by("day", as_dict=True, include_key=False).items():
        for kind in ("parquet", "csv"):
            (place := folder / kind / f"day={day}").mkdir(parents=True)
            getattr(rows, f"write_{kind}")(place / f"0.{kind}")
    (folder / "parquet" / "_SUCCESS").write_text("done")
    ORDERS[:50].write_delta(folder / "delta")
    ORDERS.write_delta(folder / "delta", mode="overwrite")
    with duckdb.connect(folder / "shop.duckdb") as connection:
        connection.from_arrow(ORDERS.to_arrow()).create("orders")
        connection.execute('CREATE VIEW "Or""ders; --" AS FROM orders')
    with closing(sqlite3.connect(folder / "shop.db")) as connection, connection:
        columns = 'n INT, price NUMERIC, at TEXT, paid BOOLEAN, town TEXT, "a""; drop" REAL, day DATE'
        connection.execute(f'CREATE TABLE "Or""ders; --" ({columns})')
        elsewhere = pl.col("at").dt.convert_time_zone("Asia/Tokyo")
        rows = ORDERS.with_columns(elsewhere).cast(dict.fromkeys(["price", "at", "day"], pl.String)).rows()
        connection.executemany('INSERT INTO "Or""ders; --" VALUES (?, ?, ?, ?, ?, ?, ?)', rows)
    return folder


DATABASES = ["postgresql", "shop.duckdb", "shop.db"]
PLACES = ["orders.parquet", "parquet", "csv/*/*.csv", "delta"]


@pytest.fixture(params=[*DATABASES, "orders.csv", *PLACES, *(f"s3://lake/{place}" for place in PLACES)])
def read(request, folder):
    """`dt.read` for the orders in one source."""
    name = request.param
    if name.startswith("s3"):
        request.getfixturevalue("s3")
    elif name == "postgresql":
        name = request.getfixturevalue(name)
    return partial(
        dt.read, name if "://" in name else folder / name, table=TABLE if request.param in DATABASES else None
    )


def numbers(source):
    frame = as_frame(source, "")
    return list(map(int, frame.columns[frame.names.index("n")]))


def outcome(result):
    found = [(column.name, column.kind) for column in result.types]
    return result.pvalue, found, [(column.name, column.distance) for column in result.columns]


@cache
def outcome_in_memory():
    early = ORDERS["day"] < datetime.date(2024, 1, 3)
    return outcome(dt.compare(ORDERS.filter(early), ORDERS.filter(~early), rng=0, n_resamples=99))


def test_every_source_gives_what_parquet_gives(read, folder):
    table = load_table(read(), folder / "orders.parquet", include=["n", "at", "day"])
    assert len(table.columns) == ORDERS.width
    assert_array_equal(*table.split(table.values))
    halves = "day < '2024-01-03'", "day >= '2024-01-03'"
    result = dt.compare(*(read(where=half) for half in halves), rng=0, n_resamples=99)
    assert outcome(result) == outcome_in_memory()


CONDITIONS = [
    "price >= 50.25 and not paid = true or n in (0, 7, 14)",
    '"a""; drop" < -0.5 or "a""; drop" is null',
    "town = 'O''Neil %s ?' or town > 'Zz' or town = 'x''); DROP TABLE orders; --'",
    "not (town <> 'Ayr' or price not between 10 and 60)",
    "\"at\" > '2024-01-02T06:00:00+05:30' and \"at\" <= '2024-01-04' and paid is not null",
    "day in ('2024-01-02', '2024-01-04') and day < current_date - 1 and n != 7.5",
    "not (day = '2024-01-03' and paid = false)",
    "n between '60' and '500' and day > '2024-1-1' and \"at\" >= '2024-01-02 06:00:00 UTC'",
]


@cache
def numbers_by_sql(where):
    with duckdb.connect() as oracle:
        oracle.execute("SET TimeZone = 'UTC'").register("orders", ORDERS.to_arrow())
        return [n for (n,) in oracle.execute(f"SELECT n FROM orders WHERE {where}").fetchall()]


def test_a_condition_means_what_it_does_in_sql(read):
    for where in CONDITIONS:
        assert 0 < len(numbers_by_sql(where)) < N
        assert numbers(read(where=where)) == numbers_by_sql(where), where
    with pytest.raises(dt.InputError, match="has no rows"):
        numbers(read(where="day > '2030-01-01'"))
    with pytest.raises(dt.InputError, match=r"no column 'prise'.*Did you mean 'price'"):
        read(where="prise > 1")
    with pytest.raises(dt.InputError, match=r"'town'.* for numbers, but it holds.*--missing\.$") as caught:
        read(where="town > 1")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("", "takes some text"),
        ("price >", "its end in place of a number"),
        ('town = "Ayr"', "single quotes"),
        ("day > 2024-01-03", "'-' in place of 'and'"),
        ("town = 'Ayr", "single quotes"),
        ("n = 1; DROP TABLE orders", "';' in place of"),
        ("day > 5", "holds times"),
        ("day = '2024-02-30'", "holds times"),
        ("day > '2024-01-02 06:00 EST'", "not clearly one number or time"),
        ("day > '02/01/2024'", "not clearly one number or time"),
    ],
)
def test_a_bad_condition_is_refused(folder, where, message):
    with pytest.raises(dt.InputError, match=message):
        dt.read(folder / "orders.parquet", where=where)


def test_a_condition_reads_text_as_the_file_writes_it(tmp_path):
    (path := tmp_path / "de.csv").write_text(
        "n;sum;day\n1;1.200;03.04.2020\n2;NA;04.03.2020\n3;7;05.01.2021\n"
    )
    with pytest.raises(dt.InputError, match=r"two ways\. Give --decimal"):
        dt.read(path, where="sum > 10")
    assert numbers(dt.read(path, where="sum > 10", decimal="comma")) == [1]
    assert numbers(dt.read(path, where="sum is null or day > '2021-01-01'", dates="dmy")) == [2, 3]


def test_a_condition_takes_times_of_day_and_durations(tmp_path):
    table = pl.DataFrame({"n": [9, 12, 18]}).with_columns(at=pl.time("n"), took=pl.duration(minutes="n"))
    table.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv").write_text("n,at,took\n9,9:00,0:09:00\n12,12:00,0:12:00\n18,18:00,0:18:00\n")
    for name in "a.parquet", "a.csv":
        assert numbers(dt.read(tmp_path / name, where="at < '13:00'")) == [9, 12]
        assert numbers(dt.read(tmp_path / name, where="took >= 720")) == [12, 18]


def test_a_condition_keeps_the_categories_that_look_like_missing_values(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "n,arm,test,dose,rate\n1,none,-,none,5%\n2,drug,+,2,50%\n3,NA,-,-,20%\n4,?,NA,4,1%\n"
    )
    for where, expected in {
        "arm <> 'drug'": [1],
        "arm is null": [3, 4],
        "arm in ('NA', 'drug')": [2, 3],
        "test <> '+'": [1, 3],
        "dose is null": [1, 3],
        "dose < 3": [2],
        "rate >= 0.2": [2, 3],
    }.items():
        assert numbers(dt.read(path, where=where)) == expected, where


def test_a_declared_missing_value_passes_only_is_null(read):
    declared = partial(read, missing=[7, "Ayr"])
    assert sorted(numbers(declared(where="n < 20"))) == [0, 14]
    assert numbers(declared(where="n is null")) == [7]
    assert numbers(declared(where="town <> 'bath'")) == numbers(read(where="town not in ('bath', 'Ayr')"))


def test_a_condition_sees_far_times_as_they_were_written(tmp_path):
    times = [datetime.datetime(year, 1, 1) for year in (1, 2020, 9999)]
    table = pl.DataFrame({"n": range(3), "at": times}).with_columns(stay=pl.struct("at")).to_arrow()
    pq.write_table(
        table, path := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    frame = as_frame(dt.read(path, where="at < '2021-01-01'"), "")
    assert frame.columns[1].tolist() == frame.columns[2].tolist() == times[:2]


def test_a_glob_passes_over_no_part(tmp_path, monkeypatch):
    for day, rows in enumerate(["1,2\n3,4\n", "", "5,6\n7,8\n"]):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "0.csv").write_text("n,a\n" + rows)
    (tmp_path / "README").write_text("A file is no folder.")
    pattern = tmp_path / "*" / "*.csv"
    assert numbers(pattern) == [1, 3, 5, 7]
    (tmp_path / "day=1" / "0.csv").write_text("")
    with pytest.raises(dt.InputError, match=r"day=1/0\.csv is empty"):
        dt.read(pattern)

    def scandir(folder, listing=os.scandir):
        if str(folder).endswith("day=1"):
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    with monkeypatch.context() as patch, pytest.raises(dt.InputError, match="day=1: Permission denied"):
        patch.setattr(os, "scandir", scandir)
        dt.read(tmp_path / "**" / "*.csv")
    shutil.rmtree(tmp_path / "day=1")
    (tmp_path / "day=1").symlink_to("unmounted")
    with pytest.raises(dt.InputError, match=r"no file .*day=1"):
        dt.read(pattern)


def test_text_may_begin_with_the_mark_of_parquet(tmp_path):
    (tmp_path / "genes.csv").write_text("PAR1,n\n1,2\n3,4\n")
    assert numbers(tmp_path / "genes.csv") == numbers(tmp_path / "*.csv") == [2, 4]


def test_other_partitions_are_not_opened(folder, tmp_path):
    shutil.copytree(folder / "parquet", tmp_path / "plain")
    ORDERS.cast({"day": pl.String}).write_delta(
        tmp_path / "delta", delta_write_options={"partition_by": "day"}
    )
    for path in tmp_path.glob("*/day=2024-01-01/*"):
        path.write_text("damaged")
    for name in ("plain", "delta"):
        wanted = ORDERS.filter(pl.col("day") > START.date(), pl.col("n") > 70)["n"]
        assert sorted(numbers(dt.read(tmp_path / name, where="day > '2024-01-01' and n > 70"))) == sorted(
            wanted
        )
        with pytest.raises(dt.InputError):
            dt.read(tmp_path / name, where="day > '2024-01-01' or n > 70")


@pytest.mark.parametrize("remote", [False, True])
def test_a_glob_counts_each_file_once(folder, remote, request):
    top = request.getfixturevalue("s3") and "s3://lake" if remote else folder
    for pattern in ("**", "*", "day=*/*.parquet", "**/?.parquet"):
        assert numbers(f"{top}/parquet/{pattern}") == ORDERS["n"].to_list()
    assert numbers(f"{top}/*.parquet") == ORDERS["n"].to_list()  # beside a Delta table
    assert len(numbers(f"{top}/parquet/day=*-0[12]")) == (ORDERS["day"].dt.day() < 3).sum()


def test_several_files_are_one_table(folder, tmp_path):
    assert numbers(dt.read([folder / "orders.parquet", folder / "delta"])) == 2 * ORDERS["n"].to_list()
    with pytest.raises(dt.InputError, match="differ in format"):
        dt.read(folder / "orders.*")
    with pytest.raises(dt.InputError, match="none matches"):
        dt.read(folder / "*.xlsx")
    with pytest.raises(dt.InputError, match="a Delta table, which keeps"):
        dt.read(folder / "delta" / "**" / "*.parquet")
    (tmp_path / "1.csv").write_text("n,a\n1,2\n3,4\n")
    (tmp_path / "2.csv").write_text("n,b\n1,2\n3,4\n")
    with pytest.raises(dt.InputError, match="Only some parts"):
        numbers(tmp_path / "*.csv")


@pytest.fixture(params=DATABASES)
def database(request, folder):
    return request.getfixturevalue("postgresql") if request.param == "postgresql" else folder / request.param


def test_a_query_can_only_read(database, cli):
    name = '"Or""ders; --"'
    query = f"WITH few AS (SELECT * FROM {name} WHERE n < 30) SELECT n FROM few ORDER BY n DESC -- a comment"
    assert numbers(dt.read(database, query=query, where="n > 0")) == [28, 21, 14, 7]
    closing_the_bracket = f"SELECT 1 AS n) AS t; COMMIT; DELETE FROM {name}; SELECT * FROM (SELECT 1 AS n"
    for query in (f"DELETE FROM {name} RETURNING n", closing_the_bracket, "SELECT * FROM absent"):
        assert cli("changes", database, "--query", query).exit_code == 2
    result = cli("changes", database, "--table", "absent")
    assert result.exit_code == 2 and re.search("has no table 'absent'.*ders", result.stderr)
    assert len(numbers(dt.read(database, table=TABLE))) == N


def test_postgresql_is_read_only_even_through_a_function(postgresql):
    execute(postgresql, "CREATE SEQUENCE tickets")
    with pytest.raises(dt.InputError, match="read-only transaction"):
        dt.read(postgresql, query="SELECT nextval('tickets')")


def test_the_types_of_postgresql(postgresql):
    execute(postgresql, "CREATE TYPE mood AS ENUM ('sad', 'glad')")
    cells = {
        "'glad'::mood": "glad",
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "interval '1 day 2 seconds'": 86402,
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "12345678901234567891::numeric": "12345678901234567891",
        "-0.000125::numeric": -0.000125,
        "12.5::money": 12.5,
        "time '01:00:02'": 3602,
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "'10.0.0.1'::inet": "10.0.0.1",
        "ARRAY[1.5::float8]": 1.5,
        "ARRAY[2.5::numeric]": 2.5,
        "ARRAY[interval '1 day']": '{"1 day"}',
        "ARRAY['10.0.0.1'::inet]": "{10.0.0.1}",
        "'infinity'::date": None,
        "'-infinity'::timestamptz": None,
    }
    query = "SELECT " + ", ".join(f"{sql} AS c{j}" for j, sql in enumerate(cells))
    frame = as_frame(dt.read(postgresql, query=query, where="c0 = 'glad' and c5 < 0"), "")
    assert [pl.Series(column)[0] for column in frame.columns] == list(cells.values())


def test_what_polars_cannot_take_from_duckdb_is_text(folder):
    query = "SELECT [INTERVAL 1 DAY] AS waits, union_value(n := 2) AS either"
    frame = as_frame(dt.read(folder / "shop.duckdb", query=query), "")
    assert [column[0] for column in frame.columns] == ["[1 day]", "2"]


def test_the_server_applies_the_condition(postgresql):
    # Any row that the server did not leave out would fail it.
    query = "SELECT n, 7 / n AS share, n::text AS code FROM orders"
    assert len(numbers(dt.read(postgresql, query=query, where="n > 0"))) == N - 1
    assert sorted(numbers(dt.read(postgresql, query=query, where="code < 15 and n > 0"))) == [7, 14]
    with pytest.raises(dt.InputError, match="division by zero"):
        dt.read(postgresql, query=query)


def test_sqlite_batches_of_different_types_make_one_column(tmp_path, monkeypatch):
    monkeypatch.setattr("discrepant._sources.databases.PIECE_VALUES", 64)
    values = [None] * 8 + [1] * 8 + [2.5] * 8
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE a (x)").executemany("INSERT INTO a VALUES (?)", zip(values))
    source = Source.of(f"sqlite:///{tmp_path}/a.db", "", stream=True)
    assert len(source.pieces) == 3
    assert_array_equal(source.frame().columns[0], np.array(values, float))
    # A cluster's workers get the rows themselves.
    assert pickle.loads(pickle.dumps(source.pieces[2])).read().columns[0].tolist() == values[16:]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it needs Linux's list of open files")
def test_the_spool_is_private_and_goes_with_its_source(folder):
    source = dt.read(folder / "orders.csv", where="n > 0")
    spool = source.pieces[0].reader.args[0].spool.file
    status = os.fstat(spool.fileno())
    assert (status.st_nlink, status.st_mode & 0o077) == (0, 0)
    del source
    gc.collect()
    assert spool.closed


def everything_in(folder):
    for path in filter(Path.is_file, folder.iterdir()):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def assert_no_secret(*outputs):
    # Every spelling of both secrets has these, however it is encoded or split.
    assert not [output for output in outputs if re.search("tr0ub|horse", str(output))]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command, and search all that it prints and writes for the secrets."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["discrepant", *map(str, words)])
        result = cli(*words)
        assert_no_secret(result.stdout, result.stderr, *everything_in(tmp_path))
        return result

    return run


def in_query_string(address):
    return re.sub(":[^:/]*@", "@", address) + f"?password={quote(PASSWORD, '')}"


def test_every_command_reads_a_source_once_and_keeps_its_password(postgresql, run, monkeypatch):
    reads, original = [], fetch.databases.postgresql
    monkeypatch.setattr(fetch.databases, "postgresql", lambda *given: reads.append(1) or original(*given))
    first, second = postgresql, in_query_string(postgresql)
    query = 'SELECT n, price, "a""; drop" AS z, paid, town, at FROM orders WHERE price + "a""; drop" > 0'
    model = "SELECT price, price / 100 AS p, paid FROM orders WHERE price > 0 AND paid IS NOT NULL"
    plain = 'SELECT price, "a""; drop" FROM orders WHERE price + "a""; drop" > 0'
    files = "--report", "a.html", "--junit", "a.xml", "--markdown", "a.md"
    halves = "--where", "price < 50", "--where", "price >= 50"
    for count, sql, *words in [
        (2, query, "compare", first, *halves, "--fail-if-broken", *files),
        (1, query, "compare", second, "--by", "town", "--json", *files),
        (2, query, "monitor", first, f"--reference={second}", "--state", "a.monitor", *files),
        (1, query, "monitor", second, "--time", "at", "--every", "8h", "--state", "b.monitor", "--json"),
        (1, query, "changes", first, *files),
        (3, plain, "audit", first, second, "--holdout", first, *files),
        (2, model, "impact", first, second, "--target", "paid", "--score", "p", *files),
        (1, plain, "fit", first, "-o", "a.model", *files),
        (1, plain, "check", "a.model", second, *files),
        (2, plain, "compare-networks", first, second, *files),
        (1, query, "suggest-rules", second, "--time", "at", "--every", "8h", "-o", "a.toml"),
    ]:
        reads.clear()
        result = run(*words, "--query", sql)
        assert result.exit_code in (0, 3) and len(reads) == count, (words[0], result.stderr)
    source = dt.read(second, query=f"{plain} -- {first}")
    assert_no_secret(repr(source), pickle.dumps(source), dt.compare(source, source).to_dict())


def test_an_address_in_place_of_a_path_is_read_once(folder, monkeypatch):
    reads, original = [], fetch.fetch
    monkeypatch.setattr(fetch, "fetch", lambda *given: reads.append(1) or original(*given))
    monkeypatch.setattr("discrepant._sources.source.STREAM_ABOVE", 100)
    assert dt.compare(folder / "shop.db", folder / "orders.parquet", rng=0).pvalue == 1
    assert len(reads) == 1


def test_misplaced_and_malformed_addresses_keep_their_password(run):
    server = f"{HOST}:{free_ports(1)[0]}"
    for address in [
        f"postgresql://ann:{PASSWORD}@{server}/db",
        f"postgresql://ann:tr0ub?horse@{server}/db",
        f"postgresql://ann:tr0ub%zzhorse@{server}/db",
        f"postgresql://ann@{server}/db?password=tr0ub&horse",
        f"postgresql://ann@{server}/db?password=tr0ub@horse",
        f"postgresql+psycopg2://ann:tr0ub@{server}/db?sslmode=no&password=horse",
        f"postgresql:/ann:tr0ub@{server}/db",
        f"mysql://ann:tr0ub@{server}/db",
        f"jdbc:postgresql://{server}/db?password=tr0ub",
        f"host={HOST} password=tr0ub",
        "s3://ann:tr0ub@lake/orders.parquet",
    ]:
        for words in ([], ["changes"], ["changes", "a.csv"], ["sample"], ["compare", "a.csv", "--seed"]):
            assert run(*words, address).exit_code == 2
        with pytest.raises(dt.InputError) as caught:
            dt.read(address, table="orders")
        assert_no_secret(str(caught.value))
        with pytest.raises(dt.InputError) as caught:
            dt.compare(address, address)
        assert_no_secret(
            traceback.format_exception(caught.value.with_traceback(None)), caught.value.__context__
        )


def test_a_failure_of_postgresql_gives_its_cause(postgresql, run, monkeypatch):
    port = urlsplit(postgresql).port
    long = "SELECT i, random() AS x FROM generate_series(1, 100000) AS i"

    def fails(address, cause, *flags):
        result = run("compare", address, address, "--junit", "a.xml", *(flags or ("--query", long)))
        assert result.exit_code == 2 and re.search(cause, result.stderr), result.stderr
        assert "did not finish" in Path("a.xml").read_text()

    def through(other):
        return postgresql.replace(f":{port}/", f":{other}/")

    fails(through(free_ports(1)[0]), "refused")
    fails(postgresql.replace("horse", "horses"), "password authentication failed")
    fails(in_query_string(postgresql) + "s", "password authentication failed")
    fails(postgresql, "has no rows", "--query", f"{long} WHERE false")
    fails(postgresql, "needs --table or --query", "--seed", "1")
    fails(
        postgresql,
        "terminat|closed",
        "--query",
        f"{long} WHERE i < 90000 OR pg_terminate_backend(pg_backend_pid())",
    )
    with failing_relay(port, 10**6) as relay:
        fails(through(relay), "closed the connection")
    with failing_relay(port, 10**6, hang=True) as relay:
        fails(through(relay), "no rows came for 0.5 seconds", "--query", long, "--timeout", "0.5")
    monkeypatch.setattr(fetch.databases, "CONNECT_SECONDS", 1)
    with failing_relay(port, 0, hang=True) as relay:
        fails(through(relay), "timeout expired")


def test_a_failure_of_s3_gives_its_cause(s3, run, monkeypatch):
    def fails(address, cause, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(f"AWS_{name}", value)
            result = run("changes", address, "--timeout", "0.5")
        assert result.exit_code == 2 and re.search(cause, result.stderr), result.stderr

    s3.put_object(Bucket="lake", Key="long.csv", Body=b"a,b\n" + b"1,2\n" * 10**5)
    port, long = urlsplit(s3.meta.endpoint_url).port, "s3://lake/long.csv"
    for name, body in {
        "0": s3.get_object(Bucket="lake", Key="orders.parquet")["Body"].read(),
        "1": b"",
    }.items():
        s3.put_object(Bucket="lake", Key=f"unfinished/{name}.parquet", Body=body)
    fails("s3://lake/unfinished", "1.parquet")
    for key, body in {
        "cut.d/": b"",
        "cut.d/day=1.5/": b"",
        "cut.d/day=1.5/0.csv": b"n,a\n1,2\n3,4\n",
    }.items():
        s3.put_object(Bucket="lake", Key=key, Body=body)
    assert numbers("s3://lake/cut.d") == [1, 3]
    s3.put_object(Bucket="lake", Key="cut.d/day=1.5/1.csv", Body=b"")
    fails("s3://lake/cut.d", "1.csv is empty")
    fails("s3://lake/absent", "There is nothing at")
    fails("s3://absent/orders", "NoSuchBucket|There is nothing at")
    fails("s3://lake/delta/**/*.parquet", "a Delta table")
    fails("s3://lake/delta/_delta_log", "a Delta table")
    fails(long, "403|Forbidden", SECRET_ACCESS_KEY=SECRET_KEY + "s")
    fails(long, "refused", ENDPOINT_URL=f"http://{HOST}:{free_ports(1)[0]}")
    for limit, hang, cause in [
        (0, True, "timed out"),
        (10**5, True, "timed out"),
        (10**5, False, "body|closed"),
    ]:
        with failing_relay(port, limit, hang) as relay:
            fails(long, cause, ENDPOINT_URL=f"http://{HOST}:{relay}")


def test_s3_takes_a_profile_that_may_read_only_one_folder(s3, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text(f"[work]\naws_access_key_id = bob\naws_secret_access_key = {SECRET_KEY}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert len(numbers("s3://lake/parquet")) == N
    with pytest.raises(dt.InputError, match="403 Forbidden"):
        dt.read("s3://lake/orders.csv")


def test_a_signed_web_address_is_used_and_not_shown(folder, run):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            super().do_GET() if self.path.endswith("?sig=tr0ub%2Fhorse") else self.send_error(403, self.path)

        def log_message(self, *_):
            pass

    with HTTPServer((HOST, 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://{HOST}:{server.server_port}/orders.csv?sig=tr0ub%2Fhorse"
        result = run("compare", address, folder / "orders.parquet", "--json", "--report", "a.html")
        refused = run("changes", address + "s")
        assert run("changes", address.replace("sig=", "")).exit_code == 2
        server.shutdown()
    assert json.loads(result.stdout)["pvalue"] == 1
    assert refused.exit_code == 2 and "403" in refused.stderr


def test_no_output_replaces_a_source(folder, run, tmp_path):
    for name in ("shop.db", "shop.duckdb", "orders.csv"):
        shutil.copy(folder / name, tmp_path)
    before = list(everything_in(tmp_path))
    for source, output in [
        ("sqlite:///shop.db", "shop.db"),
        ("shop.db", "shop.db-wal"),
        ("shop.duckdb", "shop.duckdb"),
        ("*.csv", "orders.csv"),
        ("*.csv", "more.csv"),
        (f"file://{tmp_path}/orders.csv", "orders.csv"),
    ]:
        result = run("compare", source, source, "--report", output)
        assert result.exit_code == 2 and "an input" in result.stderr
    assert list(everything_in(tmp_path)) == before


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        (f"postgresql://{HOST}/a", "postgres"),
        ("shop.duckdb", "duckdb"),
        ("s3://a/b", "cloud"),
        ("delta", "delta"),
    ],
)
def test_a_missing_driver_gives_the_line_that_installs_it(name, extra, folder, cli, monkeypatch):
    monkeypatch.setattr("discrepant._errors.find_spec", lambda module: None)
    result = cli("changes", name if "://" in name else folder / name)
    assert result.exit_code == 2 and f'pip install "discrepant[{extra}]"' in result.stderr


def recipes(language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs/recipes.md").read_text(), re.S | re.M)


def deliveries(days, delay=0):
    """Rows for some days before today."""
    rng, today = np.random.default_rng(days), datetime.datetime.now(datetime.UTC).date()
    days = [today - datetime.timedelta(ago) for ago in days for _ in range(100)]
    return pl.DataFrame({"day": days, "minutes": rng.normal(30 + delay, 5, len(days)).round(1)})


@pytest.fixture
def shop(postgresql, monkeypatch):
    """A function that sets yesterday's deliveries, in a database that the usual variables lead to."""
    execute(postgresql, "DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop")
    parts = urlsplit(postgresql)
    for name, value in {"HOST": HOST, "PORT": parts.port, "USER": "ann", "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"PG{name}", str(value))

    def load(yesterday):
        with (
            dbapi.connect("postgresql:///shop", autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            rows = pl.concat([deliveries(range(14, 1, -1)), yesterday])
            cursor.adbc_ingest("deliveries", rows.to_arrow(), mode="replace")

    return load


def test_the_nightly_recipe(shop, run):
    once, nightly = (shlex.split(script.replace("\\\n", ""))[1:] for script in recipes("sh"))
    shop(deliveries([1]))
    assert run(*once).exit_code == 0
    for rows, status, words in [
        (deliveries([1]), 0, "passes"),
        (deliveries([1], delay=10), 3, "minutes"),
        (deliveries([1])[:0], 2, "has no rows"),
    ]:
        shop(rows)
        assert run(*nightly, "--seed", 0).exit_code == status and words in Path("nightly.md").read_text()


def test_the_recipe_for_a_scheduler(shop, tmp_path):
    exec(*recipes("python"), scope := {})
    yesterday = deliveries([1])
    task = partial(scope["check_deliveries"], yesterday["day"][0])
    # The recipe has no seed, and a monitor may raise a false alarm.
    scope["dt"] = SimpleNamespace(read=dt.read, Monitor=partial(dt.Monitor, rng=0))
    scope["dt"].Monitor.open = dt.Monitor.open
    shop(yesterday)
    for _ in range(2):
        task(tmp_path / "good")
    assert len(dt.load(tmp_path / "good").history) == 1
    for name, rows in {"slow": deliveries([1], delay=10), "empty": yesterday[:0]}.items():
        shop(rows)
        with pytest.raises(RuntimeError):
            task(tmp_path / name)


def test_the_recipe_for_ci(s3, tmp_path):
    deliveries([2, 3]).drop("day").write_parquet(reference := io.BytesIO())
    s3.put_object(Bucket="lake", Key="reference/0.parquet", Body=reference.getvalue())
    (tmp_path / "build").mkdir()
    for ago in (0, 1):
        deliveries([ago], delay=10).drop("day").write_csv(tmp_path / "build" / f"part-{ago}.csv")
    (tmp_path / "rules.toml").write_text("format = 1\n[defaults]\nmax_distance = 0.2\n")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    variables = os.environ | {"GITHUB_STEP_SUMMARY": "summary", "PATH": path}
    script = recipes("yaml")[0].partition("run: |")[2]
    assert subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables).returncode == 3
    assert (
        "minutes" in (tmp_path / "summary").read_text() and "<failure" in (tmp_path / "gates.xml").read_text()
    )
