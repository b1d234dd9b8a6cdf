"""What the sandbox, the model and the scenario need to know about a client."""

from abc import ABC, abstractmethod

from tests.clients.wire import Call, Reply, Request

SUMMARY = "<summary>The harbour logs were read in order. No fault has been found so far.</summary>"


class Client(ABC):
    name: str
    package: str
    version: str
    """The pinned version of the npm package."""
    executable: str
    """A glob under node_modules."""
    logs: str
    """Where the client writes its logs, under HOME."""
    instruction_file: str
    skills_folder: str
    """Both under the project."""

    @abstractmethod
    def home_files(self, settings: dict) -> dict[str, str]:
        """The text of each settings file, by its path under HOME."""

    @abstractmethod
    def env(self, folder) -> dict[str, str]:
        """The variables that point the client at the model and keep it quiet."""

    @abstractmethod
    def arguments(self, message: str, resumes: bool) -> list[str]:
        """The command line that sends one user message."""

    @abstractmethod
    def role(self, request: Request) -> str:
        """Who is asking: "main", "subagent", "summariser" or "side"."""

    @abstractmethod
    def shell(self, command: str) -> Call:
        """The call that runs a shell command."""

    def unscripted(self, request: Request) -> Reply:
        """The reply when the script has none left for the request's role."""
        return Reply(SUMMARY if request.role == "summariser" else "Done.")


def merged(base, changes):
    """`base` with `changes` merged in, table by table."""
    both = {key for key in base.keys() & changes.keys() if isinstance(base[key], dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}
