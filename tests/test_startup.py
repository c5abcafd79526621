"""What `shoal scheduler` imports before its first list, and before its first bind."""

import json
import os
import subprocess
import sys

import pytest

PROBE = """
import contextlib, json, sys
from shoal.cli.app import app
with contextlib.suppress(SystemExit):
    app(["scheduler"])  # It ends at the login.
at_list = list(sys.modules)
import shoal.scheduler.replica
print(json.dumps([at_list, list(sys.modules)]))
"""
NEVER = ("kopf", "cryptography", "rattler", "shoal.controllers", "shoal.offline", "shoal.sandbox")


def test_the_scheduler_lists_before_it_imports_the_engine_and_imports_only_what_it_needs():
    environment = os.environ | {"KUBECONFIG": "absent"}
    at_list, at_bind = json.loads(
        subprocess.check_output([sys.executable, "-c", PROBE], env=environment)
    )
    assert not {"shoal.engine", "numpy", "numba"} & set(at_list)
    assert "numba" in at_bind
    assert [name for name in at_bind if name.startswith(NEVER)] == []
    assert len([name for name in at_bind if name.startswith("kubernetes_asyncio")]) < 30


@pytest.mark.parametrize(
    "use",
    [
        "from kubernetes_asyncio import client; client.CoreV1Api, client.V1Pod",
        "from kubernetes_asyncio import watch; watch.Watch",
        "from kubernetes_asyncio.client.models import V1Pod",
        "from kubernetes_asyncio.client.api.core_v1_api import CoreV1Api",
        "import kubernetes_asyncio as library; library.__version__, library.dynamic",
    ],
)
def test_a_plugin_can_still_use_all_of_the_client_library(use):
    lazily = "import shoal.kube.client_import as lazy; lazy.import_client_lazily()"
    subprocess.run([sys.executable, "-c", f"{lazily}; {use}"], check=True)


def test_a_command_that_reads_files_imports_no_http_client():
    probe = "import sys, shoal.offline.planning, shoal.offline.why.ask; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"aiohttp", "kubernetes_asyncio"} & set(imported)
