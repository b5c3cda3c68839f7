"""Real gateways and proxies, each started by hand on loopback with a configuration of its own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from string import Template

import pytest

from ..rig import wait_until

NGINX = """
daemon off;
pid $folder/pid;
error_log stderr;
events {}
http {
    access_log $folder/access.log;
    client_body_temp_path $folder/body;
    proxy_temp_path $folder/proxy;
    fastcgi_temp_path $folder/fastcgi;
    uwsgi_temp_path $folder/uwsgi;
    scgi_temp_path $folder/scgi;
    $shared
    server {
        listen 127.0.0.1:$port;
        location / { proxy_pass http://$backend; $rules }
        location @sorry { root $folder; try_files /sorry.html =500; }
    }
}
"""
HAPROXY = """
defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
listen scheduler
    bind 127.0.0.1:$port
    $rules
    server only $backend
"""
SQUID = """
http_port 127.0.0.1:$port
visible_hostname localhost
dns_nameservers 127.0.0.1
pid_filename none
shutdown_lifetime 0 seconds
pinger_enable off
netdb_filename none
cache deny all
cache_log $folder/cache.log
access_log stdio:$folder/access.log
$rules
http_access allow localhost
"""
PROGRAMS = {
    "nginx": (NGINX, ["-e", "stderr", "-c"]),
    "haproxy": (HAPROXY, ["-db", "-f"]),
    "squid": (SQUID, ["-N", "-n", "test$port", "-f"]),
}


class Gateway:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.url = f"http://127.0.0.1:{port}"

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def logged(self, words):
        """How many requests in its access log have these words."""
        return (self.folder / "access.log").read_text().count(words)


@pytest.fixture
def gateway():
    """Starts a program in front of a rig's mock. `files` go into its `$folder`."""

    def start(program, rig, rules="", *, shared="", files=None):
        # Not tmp_path: started by root, the programs go on as users who cannot enter that.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o777)
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            made = Gateway(folder, unused.getsockname()[1])

        def fill(text):
            text = Template(text).safe_substitute(rules=rules, shared=shared)
            backend = rig.mock.url.partition("://")[2]
            return Template(text).safe_substitute(folder=folder, port=made.port, backend=backend)

        configuration, flags = PROGRAMS[program]
        for name, text in {"conf": fill(configuration), **(files or {})}.items():
            (folder / name).write_text(text)
        path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
        assert path, f"{program} is not installed; see .ci/run"
        command = [path, *map(fill, flags), folder / "conf"]
        process = stack.enter_context(subprocess.Popen(command, start_new_session=True))
        stack.callback(_end, process)
        wait_until(lambda: process.poll() is not None or made.is_listening())
        assert process.poll() is None, f"{program} did not start"
        return made

    with ExitStack() as stack:
        yield start


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
