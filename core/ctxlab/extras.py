"""Says how to install an optional dependency."""

import json
from shlex import quote
from urllib.parse import urlsplit


def install_command(extra: str) -> str:
    """Returns the command that installs an extra from where this copy of ctxlab came, in any environment."""
    from importlib.metadata import distribution  # these two are slow to import, and seldom needed
    from urllib.request import url2pathname

    origin = json.loads(distribution("ctxlab").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return f"pip install {quote(f'ctxlab[{extra}]')}"
    url, vcs = origin["url"], origin.get("vcs_info")
    url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    if origin.get("dir_info", {}).get("editable"):
        return f"pip install -e {quote(f'{url2pathname(urlsplit(url).path)}[{extra}]')}"
    return f"pip install {quote(f'ctxlab[{extra}] @ {url}')}"
