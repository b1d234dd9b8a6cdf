"""What every protocol is parsed into."""

from typing import Any

Json = dict[str, Any]
