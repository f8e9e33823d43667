"""Folder runs on real Ray nodes, all on loopback."""

import logging
import socket
import threading
import time
from importlib.util import find_spec

import pytest
from command_line import finish, records, save, start
from surfaces import assert_sound

import warpvdb as wv
from warpvdb._jobs import cluster as runners
from warpvdb._jobs.cluster import private_ray

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="Ray is not installed")


@pytest.fixture
def two_nodes():
    with private_ray():
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            small = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 2**27}
            head = cluster.add_node(include_dashboard=False, **small)
            assert "dashboard" not in head.all_processes and cluster.address.startswith("127.0.0.1:")
            yield cluster, cluster.add_node(**small)
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_a_node_dies_midway(two_nodes, tmp_path):
    cluster, second = two_nodes
    for number in range(40):
        save(tmp_path / "in" / f"{number:02}.ply")
    (tmp_path / "in" / "00-bad.obj").write_text("f 1 2 3\n")
    nodes, killed_after = set(), []

    def progress(record, finished, total):
        nodes.add(record["node"])
        if len(nodes) < 2:
            time.sleep(0.5)  # or one node could do every file while the other is still starting
        if len(nodes) == 2 and not killed_after:
            killed_after.append(finished)
            cluster.remove_node(second, allow_graceful=False)

    run = wv.process_folder(tmp_path / "in", tmp_path / "out", resolution=64, ray=cluster.address, progress=progress)
    assert killed_after[0] < 38 and (run.done, run.failed, len(records(tmp_path / "out"))) == (40, 1, 41)
    assert len({path.read_bytes() for path in (tmp_path / "out").glob("*.ply")}) == 1
    assert_sound(wv.load_mesh(tmp_path / "out" / "39.ply"))


def test_cuda_waits_for_a_gpu_node(two_nodes, monkeypatch, caplog):
    """The test plays the autoscaler, with a node that only claims to have a GPU."""
    import ray

    def on_node(group, device, sharers):
        return [{"device": device, "gpus": ray.get_runtime_context().get_assigned_resources()["GPU"], "seconds": 1}]

    cluster, answers = two_nodes[0], []
    monkeypatch.setattr(runners, "_run_on_node", on_node)
    ray.init(cluster.address, logging_level=logging.ERROR)
    runner = runners.RayRunner(cluster.address, "cuda", None)
    run = threading.Thread(target=runner.run, args=("ab", lambda _, answer: answers.append(answer), 1), daemon=True)
    run.start()
    while "waiting" not in caplog.text and run.is_alive():
        time.sleep(0.05)
    run.join(1)
    assert run.is_alive() and not answers
    cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=2**27)
    run.join(120)
    assert answers == [{"device": "cuda", "gpus": 0.25, "seconds": 1}] * 2


def test_ray_local_from_the_command_line(tmp_path):
    source = save(tmp_path / "in" / "a.obj").parent
    assert finish(start("remesh", source, tmp_path / "out", "-r", 16, "--ray", "local", "--quiet")) == (0, "", [])
    assert records(tmp_path / "out")["a.obj"]["host"] == socket.gethostname()
    assert wv.process_folder(source, tmp_path / "out", resolution=16).skipped == 1


def test_an_address_where_nothing_listens(tmp_path):
    source = save(tmp_path / "in" / "a.obj").parent
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(wv.Error, match="cannot reach Ray"):
            wv.process_folder(source, tmp_path / "out", ray=f"127.0.0.1:{ours.getsockname()[1]}")
