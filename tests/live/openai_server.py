"""The strict scripted model, for tests of OpenAI's two APIs that script its replies one by one."""

from collections import deque

import openai

from tests.clients.wire import API_KEY, Reply
from tests.frameworks.model import Model

OPENAI_APIS = ("openai-responses", "openai-chat")
GPT = "gpt-5.1"


class OpenAIServer(Model):
    """Scripted replies are used in turn, and after them `otherwise`, a function of the request."""

    def __init__(self):
        super().__init__()
        self._client, self._replies = self, deque()
        self.otherwise = lambda request: Reply("Done.")

    def script(self, *replies):
        self._replies += (Reply(reply) if isinstance(reply, str) else reply for reply in replies)

    def role(self, request):
        return "main"

    def unscripted(self, request):
        return self._replies.popleft() if self._replies else self.otherwise(request)

    def client(self, kind=openai.OpenAI, **options):
        return kind(base_url=f"{self.url}/v1", api_key=API_KEY, max_retries=0, **options)


def create(client, params, **options):
    """Sends the parameters to the API whose form they have."""
    return (client.responses if "input" in params else client.chat.completions).create(**params, **options)
