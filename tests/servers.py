"""Real servers on the loopback interface, for the tests and the benchmarks."""

import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

HOST = "127.0.0.1"
PASSWORD = "tr0ub@dor/&3 horse"
SECRET_KEY = "tr0ubdorKEY/horse+battery"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def postgresql_programs():
    """The folder of PostgreSQL's programs, or None. Debian keeps them off the path."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).parent


@contextmanager
def _serving(command, attempt, stop, **options):
    """Run a server, and wait until `attempt` raises no error."""
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(Exception):
                    attempt()
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise RuntimeError(f"The server did not start: {log.read().decode()[-2000:]}")
            yield
        finally:
            server.send_signal(stop)
            server.wait()


@contextmanager
def postgresql():
    """Yield the address of an empty database, with its password."""
    from adbc_driver_postgresql import dbapi

    programs, (port,) = postgresql_programs(), free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, options.setdefault("user", "nobody"))
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        settings = "-D data -U ann -A scram-sha-256 --pwfile password --no-sync --no-locale -E UTF8"
        subprocess.run([programs / "initdb", *settings.split()], check=True, capture_output=True, **options)
        address = f"postgresql://ann:{quote(PASSWORD, '')}@{HOST}:{port}/postgres"
        command = [programs / "postgres", "-D", "data", "-F", "-h", HOST, "-p", port, "-k", ""]
        command += ["-c", "timezone=Asia/Kolkata"]
        with _serving(command, lambda: dbapi.connect(address).close(), signal.SIGQUIT, **options):
            yield address


def execute(address, *statements):
    """Run some statements, and return the first value of the last if it has one."""
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
            rows = cursor.fetchall()
        return rows[0][0] if rows else None


def aws_variables(port):
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": "ann",
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        # Older botocore hangs on the upload that follows an empty one.
        "BOTO_EXPERIMENTAL__NO_EMPTY_CONTINUE": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextmanager
def s3():
    """Yield a client of SeaweedFS, which has the bucket "lake"."""
    import boto3
    from botocore.config import Config

    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = aws_variables(ports["s3.port"])["AWS_ENDPOINT_URL"]
    config = Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="standard")
    client = boto3.Session("ann", SECRET_KEY, region_name="us-east-1").client(
        "s3", endpoint_url=endpoint, config=config
    )

    def attempt():
        with suppress(client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists):
            client.create_bucket(Bucket="lake")
        client.put_object(Bucket="lake", Key="ready", Body=b"yes")

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name, port in ports.items():  # The server leaves sockets behind, in a place that cannot be set.
            left = Path(os.sep, "tmp", f"seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock")
            stack.callback(left.unlink, missing_ok=True)
        rights = {"ann": ["Admin"], "bob": ["Read:lake/parquet/*", "List:lake/parquet/*"]}
        users = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": SECRET_KEY}], "actions": actions}
            for name, actions in rights.items()
        ]
        Path(folder, "s3.json").write_text(json.dumps({"identities": users}))
        command = f"weed server -dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.peers=none"
        command += (
            " -master.volumeSizeLimitMB=8 -volume.max=50 -volume.minFreeSpace=0 -filer.localSocket=f.sock"
        )
        command += (
            " -master.electionTimeout=1s -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s.sock"
        )
        command = [*command.split(), *(f"-{name}={port}" for name, port in ports.items())]
        with _serving(command, attempt, signal.SIGKILL, cwd=folder, env={"PATH": os.environ["PATH"]}):
            yield client


@contextmanager
def failing_relay(port, limit, hang=False):
    """Yield a port that passes on `limit` bytes in all from the server at `port`. Then it cuts, or hangs."""
    left, sockets = [limit], []

    def carry(source, target, counted):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data[: max(left[0], 0)] if counted else data)
                left[0] -= counted * len(data)
                if counted and left[0] < 0:
                    break
            if not hang:
                target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                sockets.extend([client, server := socket.create_connection((HOST, port))])
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            for end in (listener, *sockets):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
                end.close()
