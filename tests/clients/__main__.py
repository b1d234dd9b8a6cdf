"""Installs the real clients and runs their tests."""

import argparse
import os
import shutil
import subprocess
import sys

from tests.clients.install import ROOT, install
from tests.clients.programs import CLIENTS


def main():
    parser = argparse.ArgumentParser("python -m tests.clients", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="CLIENT", help=f"of {', '.join(CLIENTS)}; by default, all"
    )
    parser.add_argument(
        "--latest", action="store_true", help="the newest versions instead of the pinned ones"
    )
    parser.add_argument("--install", action="store_true", help="install only")
    options = parser.parse_args()
    names = options.names or list(CLIENTS)
    if unknown := set(names) - set(CLIENTS):
        parser.error(f"there is no client {unknown.pop()}. There are: {', '.join(CLIENTS)}")
    if not shutil.which("npm"):
        sys.exit("Installing the clients needs npm on PATH.")
    try:
        prefix = install([CLIENTS[name] for name in names], options.latest)
    except subprocess.CalledProcessError:
        sys.exit("npm could not install the clients.")
    subprocess.run(["npm", "ls", "--prefix", prefix, "--depth=0"])
    if not options.install:
        variables = {"CTXLAB_CLIENTS": str(prefix), "CTXLAB_REQUIRE_CLIENTS": ",".join(names)}
        command = [sys.executable, "-m", "pytest", "tests/clients"]
        sys.exit(subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode)


if __name__ == "__main__":
    main()
