"""Takes logs from paths, folders and uploads into the store."""

from ctxlab.importer.importer import Imported, import_logs, outdated, rebuild, refresh

__all__ = ["Imported", "import_logs", "outdated", "rebuild", "refresh"]
