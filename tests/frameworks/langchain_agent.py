"""The task's agent, made with LangChain's `create_agent`."""

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from langchain_openai import ChatOpenAI

from tests.clients.wire import API_KEY
from tests.frameworks import task
from tests.frameworks.model import OPENAI_MODEL


class Tariff(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [
            Document(text, metadata={"source": source, "score": score})
            for source, text, score in task.passages(query)
        ]


def chat_model(url, api="responses"):
    """`api` is "responses" or "chat"."""
    options = {"use_responses_api": True} if api == "responses" else {"stream_usage": True}
    return ChatOpenAI(model=OPENAI_MODEL, base_url=f"{url}/v1", api_key=API_KEY, max_retries=0, **options)


def build(url, api="responses", delegates=False, **options):
    model = chat_model(url, api)

    def ask_auditor(request: str) -> str:
        """Has an auditor answer a question."""
        auditor = create_agent(
            model, [task.read_gate_log], system_prompt=task.AUDITOR_INSTRUCTIONS, name="auditor"
        )
        return auditor.invoke({"messages": [{"role": "user", "content": request}]})["messages"][-1].text

    search = create_retriever_tool(Tariff(), "search_tariff", task.search_tariff.__doc__)
    tools = [search, task.read_gate_log, task.list_invoices, *[ask_auditor] * delegates]
    return create_agent(model, tools, system_prompt=task.INSTRUCTIONS, **options)


def run(url, conversation="dispute-1", messages=task.MESSAGES, config=None, **options):
    """Returns the last result. With a `checkpointer`, that keeps the history."""
    agent, result = build(url, **options), {"messages": []}
    config = {"configurable": {"thread_id": conversation}, **(config or {})}
    for message in messages:
        history = [] if agent.checkpointer else result["messages"]
        result = agent.invoke({"messages": [*history, {"role": "user", "content": message}]}, config)
    return result
