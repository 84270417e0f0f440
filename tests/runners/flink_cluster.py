"""A standalone Flink cluster on loopback, laid out and configured like pipelines/flink/cluster.yaml."""

import base64
import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from apache_beam.coders import VarIntCoder

from tests.servers import free_ports

SLOTS = 2
HOST = "127.0.0.1"
MANIFEST = Path(__file__).parents[2] / "pipelines/flink/cluster.yaml"
_QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
_OPENED_PACKAGES = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "net", "nio", "util")]
# Flink's start scripts work these out from the size of the process.
_TASK_MANAGER_MB = {
    "framework.heap.size": 128,
    "framework.off-heap.size": 128,
    "task.heap.size": 768,
    "task.off-heap.size": 0,
    "managed.size": 512,
    "network.min": 192,
    "network.max": 192,
    "jvm-metaspace.size": 256,
    "jvm-overhead.min": 192,
    "jvm-overhead.max": 192,
}
_LOGGING = """
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %p %m%n
"""


def wait_for(condition, what, at_most_s=600):
    deadline = time.monotonic() + at_most_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def kill_with_children(process):
    """`process` was started in a session of its own."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class FlinkCluster:
    """`installed` is the folder that `make test-flink` fills. Logs go to `folder`."""

    def __init__(self, installed, folder):
        self.birdseg = installed / "workers/bin/birdseg"
        self._installed, self._folder = installed, folder
        self._rest_port, self._rpc_port, self._pool_port = free_ports(3)
        self._processes = {}

    @property
    def embedded_options(self):
        """With only these, the job server runs a Flink of its own."""
        jvm = [f"--job_server_jvm_property={flag}" for flag in _QUICK_JVM]
        return ["--runner=FlinkRunner", f"--flink_job_server_jar={self._installed / 'job-server.jar'}", *jvm]

    @property
    def pool_options(self):
        return ["--environment_type=EXTERNAL", f"--environment_config={HOST}:{self._pool_port}"]

    @property
    def options(self):
        return [*self.embedded_options, *self.pool_options, f"--flink_master={HOST}:{self._rest_port}"]

    def start(self):
        (self._folder / "config.yaml").write_text(yaml.safe_dump(self._configuration()))
        (self._folder / "log4j.properties").write_text(_LOGGING)
        self._start_java("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        self._start_task_manager()
        wait_for(lambda: self._free_slots() == SLOTS, "Flink to start")

    def stop(self):
        for name in list(self._processes):
            self._kill(name)

    def replace_task_manager(self):
        """As when a pod is lost, and Kubernetes makes another."""
        self._kill("taskmanager")
        self._kill("workers")
        self._start_task_manager()

    def kill_workers(self):
        """As when the kernel runs out of memory. Their pool lives on."""
        for worker in psutil.Process(self._processes["workers"].pid).children():
            worker.kill()

    def failures_of_last_job(self):
        return self.get(f"jobs/{self.last_job()['jid']}/exceptions")["exceptionHistory"]["entries"]

    def counter_of_last_job(self, name):
        (accumulator,) = self.get(f"jobs/{self.last_job()['jid']}/accumulators")["user-task-accumulators"]
        metrics = json.loads(accumulator["value"])["metrics"]["attempted"]
        payloads = [metric["payload"] for metric in metrics if metric["labels"].get("NAME") == name]
        return sum(VarIntCoder().decode(base64.b64decode(payload)) for payload in payloads)

    def last_job(self):
        newest = max(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])
        return self.get(f"jobs/{newest['jid']}")

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{HOST}:{self._rest_port}/{path}", timeout=60) as reply:
            return json.load(reply)

    def _free_slots(self):
        for name, process in self._processes.items():
            assert process.poll() is None, (self._folder / f"{name}.log").read_text()[-5000:]
        with suppress(OSError):
            return self.get("overview")["slots-available"]
        return 0

    def _configuration(self):
        shipped = yaml.safe_load(next(yaml.safe_load_all(MANIFEST.read_text()))["data"]["FLINK_PROPERTIES"])
        hosts = ["jobmanager.rpc.address", "jobmanager.bind-host", "rest.address", "rest.bind-address"]
        return {
            **{key: value for key, value in shipped.items() if ".memory." not in key},
            **dict.fromkeys([*hosts, "taskmanager.host", "taskmanager.bind-host"], HOST),
            **{f"taskmanager.memory.{name}": f"{size}m" for name, size in _TASK_MANAGER_MB.items()},
            "rest.port": self._rest_port,
            "jobmanager.rpc.port": self._rpc_port,
            "blob.server.port": 0,
            "taskmanager.cpu.cores": SLOTS,
            "taskmanager.numberOfTaskSlots": SLOTS,
            "heartbeat.interval": "2 s",
            "io.tmp.dirs": str(self._folder),
            "web.tmpdir": str(self._folder),
        }

    def _start_task_manager(self):
        self._start_java("taskmanager", "taskexecutor.TaskManagerRunner")
        # The pool starts whichever `python` is on the path.
        programs = self.birdseg.parent
        pool = [programs / "python", "-P", Path(__file__).with_name("worker_pool.py"), f"{HOST}:{self._pool_port}"]
        self._start("workers", pool, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}")

    def _start_java(self, name, main_class):
        jars = [jar for pattern in ("flink-dist*", "log4j*") for jar in self._installed.glob(f"pyflink/lib/{pattern}")]
        flags = [*_QUICK_JVM, *_OPENED_PACKAGES, "-Xmx1g", "-Dlog4j.configurationFile=log4j.properties"]
        main = ["-cp", os.pathsep.join(map(str, jars)), f"org.apache.flink.runtime.{main_class}"]
        self._start(name, ["java", *flags, *main, "--configDir", self._folder])

    def _start(self, name, command, **variables):
        with (self._folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | variables, stdout=log, stderr=log, start_new_session=True
            )

    def _kill(self, name):
        kill_with_children(self._processes.pop(name))
