"""The Compose and Kubernetes files, as their own tools read them. Run by `make test-deploy`."""

import re
import shutil
import subprocess
from dataclasses import fields
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from probserve.environment import variable_of
from probserve.settings import ServerSettings
from tests.support.servers import environment

PROJECT = Path(__file__).parents[2]
KUBERNETES = "1.34"
FINISHING = ServerSettings().seconds_to_finish
SETTINGS = {variable_of(each.name) for each in fields(ServerSettings)}


def output(*command):
    return subprocess.check_output(command, cwd=PROJECT, env=environment(), text=True)


def composed(*files):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    flags = [word for file in files for word in ("-f", file)]
    return yaml.safe_load(output(*compose, *flags, "config"))["services"]["probserve"]


def test_compose_needs_no_gpu_and_publishes_on_loopback():
    service = composed("docker-compose.yml")
    assert service["build"]["target"] == "cpu"
    assert "deploy" not in service
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
    assert service["read_only"]
    minutes, seconds = map(int, re.findall(r"\d+", service["stop_grace_period"]))
    assert 60 * minutes + seconds > ServerSettings.drain_delay + FINISHING
    assert set(service["environment"]) <= SETTINGS


def test_the_compose_override_adds_a_gpu():
    service = composed("docker-compose.yml", "docker-compose.gpu.yml")
    assert service["build"]["target"] == "gpu"
    (device,) = service["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]


def rendered(folder):
    documents = yaml.safe_load_all(output("kubectl", "kustomize", f"deploy/kubernetes/{folder}"))
    return {document["kind"]: document for document in documents}


@pytest.fixture(scope="module", params=["base", "gpu"])
def objects(request):
    return rendered(request.param)


def test_each_object_fits_its_schema(objects):
    assert {*objects} == {"Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"}
    for each in objects.values():
        kubernetes_validate.validate(each, KUBERNETES, strict=True)


def test_the_objects_find_each_other(objects):
    deployment, service = objects["Deployment"], objects["Service"]["spec"]
    pod = deployment["spec"]["template"]
    labels = pod["metadata"]["labels"]
    assert deployment["spec"]["selector"]["matchLabels"] == labels
    assert objects["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    assert service["selector"] == labels
    assert service["ports"][0]["targetPort"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert scaled["name"] == deployment["metadata"]["name"]


def test_the_pod_suits_the_server(objects, server):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["enableServiceLinks"] is False
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert set(variables) <= SETTINGS
    pause = int(variables["PROBSERVE_DRAIN_DELAY"])
    assert pod["terminationGracePeriodSeconds"] > pause + FINISHING
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert server.get(container[probe]["httpGet"]["path"]).status_code == 200


def test_the_overlay_adds_a_gpu_and_keeps_the_other_limits():
    (container,) = rendered("gpu")["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "probserve:gpu"
    assert set(container["resources"]["limits"]) == {"cpu", "memory", "nvidia.com/gpu"}


def test_the_overlay_rolls_out_on_one_card():
    objects = rendered("gpu")
    surge = objects["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"]
    assert objects["HorizontalPodAutoscaler"]["spec"]["minReplicas"] + surge == 1
