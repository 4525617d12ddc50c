"""Real servers for tests, on loopback."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(is_ready, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := is_ready()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process):
    """Ends a process and its children at once, as a power cut would."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.wait()


@contextmanager
def running(command, log, **options):
    with open(log, "wb") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        kill(process)
