"""docker-compose.yml, without a Docker engine: Compose reads it, and our services run as plain processes."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from a2a_temporal.devserver.executable import temporal_executable
from a2a_temporal.devserver.server import free_port
from tests.support.environments import conda_environment
from tests.support.paths import ROOT
from tests.support.rpc import data, eventually

COMPOSE = "5.5.1"
OURS = ("fraud", "worker", "bridge")


@pytest.fixture
def services():
    """As Compose resolves them, with free ports for ours."""
    program = conda_environment(f"docker-compose=={COMPOSE}") / "bin" / "docker-compose"
    env = {"BRIDGE_PORT": str(free_port()), "FRAUD_PORT": str(free_port())}
    done = subprocess.run([program, "config", "--format", "json"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_images_are_pinned_ports_are_on_loopback_and_mounted_files_exist(services):
    dockerfile = (ROOT / "Dockerfile").read_text()
    images = [each["image"] for each in services.values() if "build" not in each] + re.findall(r"FROM (.+)", dockerfile)
    assert [image for image in images if not re.search(r":\d+\.\d+", image)] == []
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE) == ["10001"]

    mounted = [v["source"] for each in services.values() for v in each.get("volumes", ()) if v["type"] == "bind"]
    copied = [name for line in re.findall(r"^COPY (.+)", dockerfile, re.MULTILINE) for name in line.split()[:-1]]
    assert [name for name in mounted + copied if not (ROOT / name).exists()] == []
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    subprocess.run(["sh", "-n", script_of(services["schema"])], check=True)


def test_the_server_honours_priority_and_its_schema_is_of_the_same_release(services):
    server, schema = (services[name]["image"].rpartition(":")[2] for name in ("temporal", "schema"))
    assert server == schema
    assert tuple(map(int, server.split("."))) >= (1, 31)


def script_of(service):
    return ROOT / "docker" / Path(service["command"][0]).name


async def test_the_namespace_script_sets_the_retention_and_can_run_again(services, temporal, tmp_path):
    (tmp_path / "temporal").symlink_to(shutil.which("temporal") or await temporal_executable())
    env = services["namespace"]["environment"] | {"TEMPORAL_ADDRESS": temporal, "TEMPORAL_NAMESPACE": "composed"}
    env |= {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path)}
    for _ in range(2):
        subprocess.run(["sh", script_of(services["namespace"])], env=env, check=True)
    service = (await Client.connect(temporal)).workflow_service
    described = await service.describe_namespace(DescribeNamespaceRequest(namespace="composed"))
    assert described.config.workflow_execution_retention_ttl.ToTimedelta().days == 30


async def test_our_services_command_lines_pay_a_claim(services, temporal, tmp_path, stack, rpc):
    # Stand-ins for what Docker provides: the image's programs, the names on its network, and the volume.
    programs = tmp_path / "bin"
    programs.mkdir()
    for name, command in {"python": "", "a2a-temporal": "-m a2a_temporal"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {command} "$@"\n')
        (programs / name).chmod(0o755)
    places = {"temporal:7233": temporal, "//fraud:": "//127.0.0.1:", "/data/": f"{tmp_path}/"}

    async def run(name, command, **options):
        env = {"PATH": str(programs), "PYTHONPATH": str(ROOT), "HOME": str(tmp_path)}
        for key, value in services[name]["environment"].items():
            env[key] = re.sub("|".join(places), lambda found: places[found[0]], value)
        return await asyncio.create_subprocess_exec(*command, env=env, cwd=tmp_path, **options)

    async def end(process):
        if process.returncode is None:
            process.kill()
        await process.wait()

    running = {name: await run(name, services[name]["command"]) for name in OURS}
    for process in running.values():
        stack.push_async_callback(end, process)

    async def healthy(name):
        await asyncio.sleep(1)  # Each check is a process, and would slow down those that it waits for.
        assert running[name].returncode is None
        check = await run(name, services[name]["healthcheck"]["test"][1:], stderr=subprocess.DEVNULL)
        return await check.wait() == 0

    for name in ("fraud", "bridge"):
        await eventually(lambda name=name: healthy(name), 120)

    [port] = services["bridge"]["ports"]
    client = rpc(f"http://127.0.0.1:{port['target']}")
    task = await client.send({"employee": "Kim", "purpose": "a taxi", "amount": 30})
    task = await client.answer(await client.until(task, "input-required"), "yes")
    assert data(await client.until(task, "completed"))["amount"] == "30"
    assert len((tmp_path / "ledger.jsonl").read_text().splitlines()) == 1

    suspect = await client.send({"employee": "Kim", "purpose": "a yacht", "amount": 90_000})
    assert "artifacts" not in await client.until(suspect, "rejected")
