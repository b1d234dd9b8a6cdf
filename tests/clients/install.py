"""Installs the clients from npm into folders of our own, and finds them there and nowhere else."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PINNED, LATEST = ROOT / ".clients" / "pinned", ROOT / ".clients" / "latest"
# Read on import, because the tests then run with every CTXLAB_ variable cleared.
PREFIXES = [Path(path).resolve() for path in os.environ.get("CTXLAB_CLIENTS", str(PINNED)).split(os.pathsep)]


def _modules(client):
    folders = (prefix / "node_modules" for prefix in PREFIXES)
    return next((folder for folder in folders if (folder / client.package).is_dir()), None)


def find(client):
    """The client's executable, or None. PATH is never searched: it may lead to the user's own copy."""
    modules = _modules(client)
    # The shortest name is the ordinary build; others end in -musl or -baseline.
    return modules and min(modules.glob(client.executable), key=lambda path: len(str(path)), default=None)


def installed_version(client):
    return json.loads((_modules(client) / client.package / "package.json").read_bytes())["version"]


def node_version():
    if not shutil.which("node"):
        return ()
    return tuple(map(int, re.findall(r"\d+", subprocess.check_output(["node", "--version"], text=True))))


def install(clients, latest=False):
    """Installs into `LATEST` or `PINNED`, running none of the packages' scripts, and returns that folder."""
    prefix = LATEST if latest else PINNED
    packages = [f"{client.package}@{'latest' if latest else client.version}" for client in clients]
    options = ["--save-exact", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
    prefix.mkdir(parents=True, exist_ok=True)
    subprocess.run(["npm", "install", "--prefix", prefix, *options, *packages], check=True)
    return prefix
