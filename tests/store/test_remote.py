"""Ray and S3, on servers that these tests start on loopback."""

import importlib.util
import ipaddress
import logging
import os
import socket
import sys
import uuid
from functools import partial
from pathlib import Path

import fsspec
import psutil
import pytest

import rolloutdiff
from rolloutdiff.config import Selection
from rolloutdiff.errors import StoreError, UsageError
from rolloutdiff.store import packs, shards, workers
from rolloutdiff.store.ray_pool import PRIVATE_ENVIRONMENT, private_ray
from tests.store import tasks
from tests.store.helpers import (
    content,
    files_of,
    ingest,
    step_rows,
    write_dump,
    write_rows,
)

pytestmark = pytest.mark.usefixtures("small_packs")
needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")


@pytest.fixture(scope="module")
def s3():
    """The file system of an S3 server. Workers learn of it from the environment."""
    pytest.importorskip("s3fs")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        moto = pytest.importorskip("moto.server")
        server = moto.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        filesystem = fsspec.filesystem("s3")
        yield filesystem
        filesystem.clear_instance_cache()
        server.stop()


@pytest.fixture
def bucket(s3, dump):
    """The URL of a bucket with the dump in it."""
    name = uuid.uuid4().hex
    s3.mkdir(name)
    s3.pipe({f"{name}/dump/{file}": data for file, data in files_of(dump).items()})
    return f"s3://{name}"


def test_a_dump_and_a_store_on_s3(s3, bucket, dump, tmp_path, work, expected):
    source, place = f"{bucket}/dump", f"{bucket}/dump/store"
    assert content(ingest(source, place)) == expected
    work()
    opened = ingest(source, place)
    assert work() == ([], 0)
    query = "select * from series where feature = 'call:len' order by step"
    selection = Selection(where="output like '%sum%'")
    local = ingest(dump)
    assert opened.connect(selection).sql(query).fetchall() == (
        local.connect(selection).sql(query).fetchall()
    )

    s3.pipe(f"{place}/{opened.manifest.shards[0].feature_files[0].name}", b"damaged")
    s3.pipe(f"{source}/7.jsonl", write_rows(dump / "7.jsonl", step_rows(7)).read_bytes())
    work()
    ingest(source, place)
    assert work() == (["7.jsonl"], 32 + 16)
    assert content(ingest(place)) == content(ingest(dump))
    assert content(ingest(place, tmp_path / "copy")) == content(ingest(dump))


def test_s3_refusals(s3, bucket, dump):
    with pytest.raises(StoreError, match="not a rolloutdiff store"):
        ingest(dump, f"{bucket}/dump")
    with pytest.raises(StoreError, match="Check the URL"):
        ingest(dump, f"{bucket}-missing/store")


def test_an_unknown_protocol_is_explained(dump):
    with pytest.raises(StoreError, match="fsspec package"):
        ingest(dump, "nosuch://store")


@pytest.mark.parametrize("store_too", [True, False])
def test_a_file_system_that_only_this_process_can_see(dump, monkeypatch, expected, store_too):
    monkeypatch.setattr(workers, "POOL_THRESHOLD", 0)
    root = f"memory://{uuid.uuid4().hex}"
    memory = fsspec.filesystem("memory")
    memory.pipe({f"{root}/dump/{name}": data for name, data in files_of(dump).items()})
    place = f"{root}/store" if store_too else None
    assert content(ingest(f"{root}/dump", place, workers=2)) == expected


def test_ray_must_be_installed(dump, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match="pip install ray"):
        ingest(dump, engine="ray")


def test_a_worker_that_cannot_see_the_store_says_so(reference, tmp_path):
    elsewhere = type(reference.folder)(str(tmp_path))
    with pytest.raises(StoreError, match=r"cannot see the store.*shared file system"):
        packs.read_pack(packs.PackTask(elsewhere, None, None, []))


@pytest.fixture
def ray(monkeypatch):
    for name, value in PRIVATE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    import ray

    yield ray
    ray.shutdown()


def assert_private():
    """No process of ours is Ray's API server, or has a socket that is not on loopback."""
    addresses = []
    for process in psutil.Process().children(recursive=True):
        try:
            assert not any(part.endswith("dashboard.py") for part in process.cmdline())
            addresses += [
                end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end
            ]
        except psutil.Error:
            continue
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)


@needs_ray
def test_ray_of_our_own_gives_the_same_json(ray, tmp_path, work):
    dump = write_dump(tmp_path / "dump", range(1, 13))
    on_ray = rolloutdiff.scan(dump, engine="ray", workers=1, store=tmp_path / "ray")
    assert work() == ([], 0)
    assert_private()
    assert on_ray.to_json() == rolloutdiff.scan(dump, workers=1).to_json()


@needs_ray
def test_two_ray_nodes_and_s3_with_a_worker_killed(bucket, ray, tmp_path, monkeypatch, expected):
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    with private_ray():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        with private_ray():
            cluster.add_node(**node)
        featurize = partial(tasks.featurize_on_both_nodes, tmp_path)
        monkeypatch.setattr(shards, "featurize_shard", featurize)
        opened = ingest(
            f"{bucket}/dump",
            f"{bucket}/store",
            engine="ray",
            ray_address=cluster.address,
            workers=None,
        )
        assert content(opened) == expected
        assert len(list(tmp_path.glob("node-*"))) == 2
        assert (tmp_path / "died").exists()
        assert_private()
    finally:
        ray.shutdown()
        cluster.shutdown()


@needs_ray
def test_an_address_without_a_cluster_is_explained(ray, dump):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match=r"Cannot connect to Ray at 127.0.0.1.*--ray-address"):
            ingest(dump, engine="ray", ray_address=f"127.0.0.1:{closed.getsockname()[1]}")
