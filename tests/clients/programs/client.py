"""What the sandbox, the model and the scenario need to know about a client."""

from abc import ABC, abstractmethod

from tests.clients.wire import Call, Reply, Request

SUMMARY = "<summary>\n{}</summary>".format(
    "".join(
        f"- Step {step} read one file of the harbour office and found no fault in it.\n" for step in range(30)
    )
)


class Client(ABC):
    name: str
    package: str
    version: str
    """The pinned version of the npm package."""
    executable: str
    """A glob under node_modules."""
    min_node: tuple[int, int] | None = None
    """The Node that the executable needs, unless it is a native program."""
    logs: str
    """Where the client writes its logs, under HOME."""
    instruction_file: str
    skills_folder: str
    """Both under the project."""
    compacts_early: dict
    """The settings that make the client compact by about 70,000 tokens."""

    @property
    def command(self) -> str:
        """What users type."""
        return self.name.partition("-")[0]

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

    @abstractmethod
    def mcp_settings(self, commands: dict[str, list[str]]) -> dict:
        """The settings that add MCP servers, given the command of each by name."""

    @abstractmethod
    def use_mcp(self, server: str, tool: str, arguments: dict) -> list[Call]:
        """The calls, one a turn, that find and run an MCP tool."""

    @abstractmethod
    def delegate(self, task: str) -> list[Call]:
        """The calls, one a turn, that start a sub-agent and wait for it."""

    def use_skill(self, name: str) -> Call:
        return self.shell(f"cat {self.skills_folder}/{name}/SKILL.md")

    def hand_back(self, answer: str) -> Reply:
        """The reply with which a sub-agent ends."""
        return Reply(answer)

    def unscripted(self, request: Request) -> Reply:
        """The reply when the script has none left for the request's role."""
        return Reply(SUMMARY if request.role == "summariser" else "Done.")


def merged(base, changes):
    """`base` with `changes` merged in, table by table."""
    both = {key for key in base.keys() & changes.keys() if isinstance(base[key], dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def mcp_servers(commands):
    """MCP servers in the form that most clients' settings have."""
    return {name: {"command": command[0], "args": command[1:]} for name, command in commands.items()}
