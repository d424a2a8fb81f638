"""The manifests, against a real API server. It has no nodes, so no pod starts."""

import copy
import secrets
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.cluster.servers import direct_session, free_addresses, running

FILES = sorted((Path(__file__).parents[2] / "deploy/kubernetes").glob("*.yaml"))
MANIFESTS = [manifest for file in FILES for manifest in yaml.safe_load_all(file.read_text())]
WORKLOADS = [m for m in MANIFESTS if m["kind"] in ("CronJob", "Deployment", "StatefulSet")]
LEVELS = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Posts a manifest to a namespace that enforces `restricted`, and returns the reply."""
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    store, peer, api = free_addresses(3)
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    (folder / "key.pem").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://{store}",
        f"--advertise-client-urls=http://{store}",
        f"--listen-peer-urls=http://{peer}",
        f"--initial-advertise-peer-urls=http://{peer}",
        f"--initial-cluster=default=http://{peer}",
    ]
    server = [
        f"--etcd-servers=http://{store}",
        "--bind-address=127.0.0.1",
        f"--secure-port={api.partition(':')[2]}",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # The others refuse a loopback address.
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens.csv",
        f"--service-account-issuer=https://{api}",
        f"--service-account-key-file={folder}/key.pem",
        f"--service-account-signing-key-file={folder}/key.pem",
    ]
    session = direct_session()
    session.verify = str(folder / "apiserver.crt")
    session.headers["Authorization"] = f"Bearer {token}"

    def create(manifest, within="namespaces/restricted/"):
        version, kinds = manifest["apiVersion"], f"{manifest['kind'].lower()}s".replace("ys", "ies")
        url = f"https://{api}/{'apis' if '/' in version else 'api'}/{version}/{within}{kinds}"
        return session.post(url, params={"fieldValidation": "Strict"}, json=manifest, timeout=60)

    with (
        running("etcd", etcd, folder, f"http://{store}/health"),
        running("kube-apiserver", server, folder, f"https://{api}/readyz", session),
    ):
        namespace = core("Namespace", "restricted")
        namespace["metadata"]["labels"] = LEVELS
        create(namespace, within="").raise_for_status()
        create(core("ServiceAccount", "default")).raise_for_status()
        yield create


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def pod_of(workload):
    """The level is enforced on pods alone, and there is no controller here to make them."""
    spec = workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]
    return core("Pod", workload["metadata"]["name"], spec=copy.deepcopy(spec))


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_each_manifest_is_accepted_without_a_warning(create, manifest):
    reply = create(manifest)
    assert reply.status_code == 201, reply.text
    assert "Warning" not in reply.headers


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda manifest: manifest["kind"])
def test_each_pod_is_admitted_and_only_with_its_security_context(create, workload):
    lax = pod_of(workload)
    del lax["spec"]["containers"][0]["securityContext"]
    assert "violates PodSecurity" in create(lax).text

    reply = create(pod_of(workload))
    assert reply.status_code == 201, reply.text
    context = reply.json()["spec"]["securityContext"]
    assert "fsGroup" not in context or context["fsGroupChangePolicy"] == "OnRootMismatch"
