"""Runs the services of compose.yaml as the Dockerfile and that file confine them, with bubblewrap for an engine.

The programs are this machine's. Ports are free ones, and every address is loopback.
"""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

import hoplight

ROOT = Path(__file__).parents[2]
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix)
_REDIS_USER = "999"


def instructions():
    """The Dockerfile's, as pairs of keyword and the rest."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Deployment:
    def __init__(self, folder, variables):
        self.folder = folder
        self.port = _free_port()
        self.redis_port = _free_port()
        self.path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        (folder / "bin").mkdir()
        self.image = {keyword: self._local(rest) for keyword, rest in instructions()}
        self.image_variables = dict(rest.split("=", 1) for keyword, rest in instructions() if keyword == "ENV")

        def value(mention):
            return "$" if mention[0] == "$$" else variables.get(mention["name"], mention["default"])

        text = re.sub(
            r"\$\$|\$\{(?P<name>\w+):(-(?P<default>[^}]*)|\?[^}]*)}", value, (ROOT / "compose.yaml").read_text()
        )
        self.services = yaml.safe_load(self._local(text))["services"]

    def _local(self, text):
        local = {"8000": self.port, "6379": self.redis_port, "0.0.0.0": "127.0.0.1", "//redis:": "//127.0.0.1:"}
        return re.sub("|".join(map(re.escape, local)), lambda found: str(local[found[0]]), text)

    def command_of(self, name):
        service = self.services[name]
        if "build" not in service:
            return [*service["command"], "--bind", "127.0.0.1", "--port", str(self.redis_port)]
        return [*service.get("entrypoint", json.loads(self.image["ENTRYPOINT"])), *service["command"]]

    def is_healthy(self, name):
        own = self.services[name].get("healthcheck")
        check = own["test"][1:] if own else json.loads(self.image["HEALTHCHECK"].partition("CMD")[2])
        return self.run(name, check).returncode == 0

    def run(self, name, command, **variables):
        return subprocess.run(self._confined(name, variables) + command, capture_output=True, text=True, timeout=300)

    @contextmanager
    def running(self, name):
        """It ends as in a crash."""
        with subprocess.Popen(self._confined(name, {}) + self.command_of(name)) as process:
            try:
                yield process
            finally:
                process.kill()

    def _confined(self, name, given_variables):
        service = self.services[name]
        is_ours = "build" in service
        user = self.image["USER"].partition(":")[0] if is_ours else _REDIS_USER
        words = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--uid", user, "--gid", user]
        words += ["--proc", "/proc", "--dev", "/dev", "--clearenv"]
        words += [word for capability in service["cap_drop"] for word in ("--cap-drop", capability)]
        words += [word for place in service.get("tmpfs", ()) for word in ("--tmpfs", place)]
        for place in (*_SYSTEM, Path(hoplight.__file__).parents[1], self.folder / "bin"):
            words += ["--ro-bind-try", str(place), str(place)]
        for volume in service["volumes"]:
            source, place, *mode = volume.split(":")
            (self.folder / source).mkdir(exist_ok=True)
            words += ["--ro-bind" if mode == ["ro"] else "--bind", str(self.folder / source), place]
        words += ["--remount-ro", "/"] if service["read_only"] else []
        words += ["--chdir", self.image["WORKDIR"] if is_ours else "/"]
        variables = (self.image_variables if is_ours else {}) | service.get("environment", {}) | given_variables
        variables |= {"PATH": self.path, "PYTHONPATH": Path(hoplight.__file__).parents[1]}
        return words + [str(word) for pair in variables.items() for word in ("--setenv", *pair)]
