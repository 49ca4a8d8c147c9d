"""The files of deploy/ and the workflow, before their validators and the real server."""

import ast
import re
import shutil
from importlib import metadata

import pytest
import yaml
from kubernetes_validate import ValidationError, validate

from libingot import BUILD_DIR
from package_support import ROOT, VERSION, check_with_lintian, output_of
from serving import Server, write_echo

DEPLOY = ROOT / "deploy"
KUBERNETES = "1.33"


def manifest(name):
    return yaml.safe_load((DEPLOY / name).read_text())


POD = manifest("kubernetes/deployment.yaml")["spec"]["template"]
RUNTIME = manifest("kserve/serving-runtime.yaml")
EXAMPLE = manifest("kserve/inference-service.yaml")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    output_of(ROOT / "packaging/make-deb.sh", VERSION, BUILD_DIR, folder)
    return next(folder.iterdir())


def test_lintian_passes_a_deb_of_this_build(deb):
    # Only a build that is configured for /usr has Debian's folder for libraries.
    check_with_lintian(deb, "--suppress-tags", "pkg-config-unavailable-for-cross-compilation")


def test_systemd_accepts_the_unit(deb, tmp_path):
    output_of("dpkg-deb", "--extract", deb, tmp_path)
    units = tmp_path / "lib/systemd/system"
    for target in "sysinit", "basic", "network-online":
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    verify = "systemd-analyze", "verify", "--man=no", f"--root={tmp_path}", "ingot.service"
    assert output_of(*verify) == ""
    (tmp_path / "usr/bin/ingot").unlink()
    assert "not executable" in output_of(*verify, status=1)


@pytest.mark.parametrize("name", sorted(path.name for path in (DEPLOY / "kubernetes").iterdir()))
def test_manifests_fit_the_schemas_of_kubernetes(name):
    document = manifest(f"kubernetes/{name}")
    validate(document, KUBERNETES, strict=True)
    document["spec"]["misspelt"] = 1
    with pytest.raises(ValidationError):
        validate(document, KUBERNETES, strict=True)


def kserve_fields(kind):
    """The types of its fields by their names, from the classes generated from KServe's OpenAPI."""
    name = re.sub(r"(?<!^)([A-Z])", r"_\1", kind).lower()
    source = metadata.distribution("kserve").locate_file(f"kserve/models/{name}.py").read_text()
    types, names = (
        ast.literal_eval(re.search(rf"{table} = (\{{.*?\}})", source, re.DOTALL)[1])
        for table in ("openapi_types", "attribute_map")
    )
    return {names[field]: types[field] for field in types}


def check_as_container(container):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
    validate(pod | {"spec": {"containers": [{"name": "c"} | container]}}, KUBERNETES, strict=True)


def check_against_kserve(value, kind):
    if kind.startswith("list["):
        assert isinstance(value, list)
        for item in value:
            check_against_kserve(item, kind[5:-1])
    elif kind.startswith(("V1alpha1", "V1beta1")):
        fields = kserve_fields(kind)
        for name, inner in value.items():
            check_against_kserve(inner, fields[name])
    elif kind == "V1Container":
        check_as_container(value)
    elif kind == "V1Probe":
        check_as_container({"readinessProbe": value})
    elif kind in ("V1ObjectMeta", "dict(str, str)"):
        assert all(isinstance(inner, str) for inner in value.values())
    else:
        assert type(value).__name__ == kind


@pytest.mark.parametrize("document", [RUNTIME, EXAMPLE], ids=lambda document: document["kind"])
def test_manifests_fit_the_api_of_kserve(document):
    kind = document["apiVersion"].removeprefix("serving.kserve.io/").capitalize() + document["kind"]
    check_against_kserve(document, kind)
    with pytest.raises(KeyError):
        check_against_kserve(document | {"spec": {"misspelt": 1}}, kind)


def test_the_service_and_the_probes_name_the_pods_ports():
    service = manifest("kubernetes/service.yaml")["spec"]
    (container,) = POD["spec"]["containers"]
    used = {port["targetPort"] for port in service["ports"]}
    used |= {container[key]["httpGet"]["port"] for key in container if key.endswith("Probe")}
    assert used <= {port["name"] for port in container["ports"]}
    assert service["selector"] == POD["metadata"]["labels"]


@pytest.mark.parametrize(
    "container",
    [
        POD["spec"]["containers"][0],
        RUNTIME["spec"]["containers"][0] | EXAMPLE["spec"]["predictor"]["model"],
    ],
    ids=["kubernetes", "kserve"],
)
def test_the_server_takes_the_arguments_and_answers_the_probes_with_no_key(container, tmp_path):
    assert container["image"] == f"ingot:{VERSION}"
    write_echo(tmp_path, "echo")
    command, *flags = container["args"]
    assert command == "serve" and "--address=0.0.0.0" in flags
    here = {"--model-repository": tmp_path, "--address": "127.0.0.1"}
    here |= {"--http-port": 0, "--grpc-port": 0}
    flags = [f"{k}={here.get(k, v)}" for k, v in (flag.split("=") for flag in flags)]
    paths = [container[key]["httpGet"]["path"] for key in container if key.endswith("Probe")]
    with Server(*flags, env={"INGOT_API_KEY": "secret"}) as server:
        assert {server.request("GET", path).status for path in paths} == {200}
        assert server.request("GET", "/v2/models/echo").status == 401


def test_the_images_and_the_workflow_share_one_pinned_base():
    files = [*(DEPLOY / "docker").iterdir(), ROOT / ".github/workflows/ci.yml"]
    (base,) = {re.search(r"debian:\S+", path.read_text())[0] for path in files}
    assert re.fullmatch(r"debian:[\w-]+@sha256:[0-9a-f]{64}", base)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint, or micromamba")
def test_actionlint_passes_the_workflow():
    assert output_of("actionlint", ROOT / ".github/workflows/ci.yml") == ""


def test_shellcheck_passes_the_scripts():
    scripts = [*ROOT.glob("packaging/*.sh"), *ROOT.glob("packaging/debian/p*")]
    assert output_of("shellcheck", "--external-sources", *scripts, cwd=ROOT) == ""
