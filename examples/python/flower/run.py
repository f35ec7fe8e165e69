"""Runs the app in this folder on a Flower SuperLink and five SuperNodes, all on this machine.

Real clinics would each make their own key, and connect with TLS.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from veilsum.flower import new_key

CLINICS = ["north", "south", "east", "west", "central"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(port: int, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    sys.exit(f"{process.args!r} has stopped")


def main(stack: contextlib.ExitStack) -> None:
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    federation = folder / "federation.toml"
    keys = {name: new_key(folder / f"{name}.key") for name in CLINICS}
    members = "".join(f'{name} = "{key}"\n' for name, key in keys.items())
    federation.write_text(f'dropouts = 0.2\ntrain_metrics = ["error"]\n\n[members]\n{members}')
    (folder / "config.toml").write_text(f'[superlink.trial]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(folder),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }

    def start(name: str, port: int, *command: str) -> None:
        process = subprocess.Popen(
            [*command, "--insecure", f"--port={port}"],
            env=environment | {"FLWR_HOME": str(folder / name), "FLWR_LOG_LEVEL": "ERROR"},
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        wait_for(port, process)

    start("link", port, "flower-superlink", "--disable-runtime-dependency-installation")
    for number, name in enumerate(CLINICS):
        config = f"partition-id={number} veilsum-federation='{federation}' veilsum-key='{folder / name}.key'"
        start(name, free_port(), "flower-supernode", f"--superlink=127.0.0.1:{port}", f"--node-config={config}")
    run = ["flwr", "run", str(Path(__file__).parent), "trial", "--stream", f"--run-config=federation='{federation}'"]
    subprocess.run(run, env=environment, check=True)


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        main(stack)
