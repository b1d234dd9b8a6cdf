"""The sidebar: the policy, the model, the server and the cap."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import streamlit as st
import tomli_w

from ctxlab.assembler.policy_files import Data, policy_data, presets, validated
from ctxlab.errors import CtxlabError
from ctxlab.live.cost_estimate import Cap
from ctxlab.live.endpoint import (
    DEFAULT_TIMEOUT,
    PROVIDERS,
    Endpoint,
    default_api,
    default_model,
    default_url,
    find_endpoint,
    known_models,
    origin,
)
from ctxlab.live.runs import LiveRun, page_runs
from ctxlab.prices import Prices, Pricing
from ctxlab.prices.notes import ModelUse, price_notes
from ctxlab.store import Store
from ctxlab.ui.library import SessionView
from ctxlab.ui.live.state import Preferences, tab_memory
from ctxlab.ui.options import keep, recall
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.selection import preset_data, preset_of, selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.what_if.editor import CUSTOM
from ctxlab.ui.what_if.trial import summary_store
from ctxlab.ui.widgets import controlled
from ctxlab.wire.protocols import APIS
from ctxlab.wire.types import Api

AUTOMATIC = "Automatic"


@dataclass(frozen=True)
class Setup:
    """What every tab needs: the sidebar's choices, and the stored runs."""

    view: SessionView
    preferences: Preferences
    runs: list[LiveRun]
    """This session's, and any other's that is under way. The newest first."""
    endpoint: Endpoint | None
    """None while the base URL or the key is not valid."""
    model: str
    api: Api
    cap: Cap
    timeout: float

    @property
    def store(self) -> Store:
        return self.preferences.store

    @property
    def session_id(self) -> str:
        return self.preferences.session_id

    @property
    def prices(self) -> Prices:
        return self.view.library.prices

    @property
    def pricing(self) -> Pricing | None:
        return self.prices.pricing(self.model, None)

    def runs_of(self, kind: type) -> list[LiveRun]:
        """Returns this session's runs whose settings are of a class."""
        return [
            run for run in self.runs if (run.job.session_id, type(run.settings)) == (self.session_id, kind)
        ]


def setup_form(view: SessionView, data: Data) -> Setup:
    store, session_id = summary_store(view), view.replayer.session.id
    saved = Preferences.load(store, session_id)
    _policy_box(data)
    st.markdown("###### Where requests go")
    logged, named = view.thread.turn(view.turn).model, recall("model", "") or data.get("model")
    automatic = default_api(logged, str(named or ""), partial(_endpoint, saved.get("url", "")))
    api, prices = APIS.get(saved.get("api", AUTOMATIC), automatic), view.library.prices
    model = str(named or default_model(logged, api))
    _model_box(model, logged)
    notes = price_notes(prices, [ModelUse(model, needs_window=True)])
    show_price_notes((note for note in notes if note.kind != "unpriced"), in_sidebar=True)
    _api_box(saved, api)
    endpoint = _endpoint_fields(saved, api)
    st.markdown("###### Limits")
    if prices.pricing(model, None):
        st.number_input("Cap for one run, $", 0.0, 1e6, step=1.0, **saved.field("cap", Cap.dollars))
    else:
        st.number_input(
            "Cap for one run, tokens", 0, 10**12, step=100_000, **saved.field("token cap", Cap.tokens)
        )
        st.caption("This model is unpriced, so the cap counts tokens.")
    cap = Cap(saved.get("cap", Cap.dollars), saved.get("token cap", Cap.tokens))
    timeout = st.number_input(
        "Time-out, seconds", 1, 3600, step=30, **saved.field("timeout", DEFAULT_TIMEOUT)
    )
    return Setup(view, saved, page_runs(store, session_id), endpoint, model, api, cap, timeout)


def _policy_box(data: Data) -> None:
    if not (name := preset_of(data)):
        tab_memory()[CUSTOM] = data  # so that a look at a preset does not lose it
    options = preset_data() | ({CUSTOM: own} if (own := tab_memory().get(CUSTOM)) else {})

    def choose(name: str) -> None:
        selection().policy = options[name]

    st.selectbox("Policy", list(options), **controlled("live-policy", name or CUSTOM, choose))
    if name:
        st.caption(md(presets()[name]))
    else:
        st.code(tomli_w.dumps(policy_data(validated(data))).strip(), "toml")


def _model_box(model: str, logged: str) -> None:
    st.selectbox(
        "Model",
        list(dict.fromkeys([*filter(None, [logged]), *known_models(), model])),
        accept_new_options=True,
        help="Type any other name that your server knows.",
        **controlled("live-model", model, lambda name: keep("model", (name or "").strip())),
    )


def _api_box(saved: Preferences, api: Api) -> None:
    titles = {AUTOMATIC: AUTOMATIC} | {name: option.title for name, option in APIS.items()}
    tip = "Most local servers and gateways speak Chat Completions."
    name = st.selectbox(
        "API", titles, format_func=titles.__getitem__, help=tip, **saved.field("api", AUTOMATIC)
    )
    if name not in APIS:
        st.caption(f"Requests are in {api.title}.")


def _key_field(url: str, api: Api) -> str:
    """Names the key's field. Each server has its own, so that a key does not follow a change of address."""
    return f"key {origin(url or default_url(_secrets(), api))}"


def _endpoint(url: str, api: Api) -> Endpoint:
    key = tab_memory().get(_key_field(url, api)) or ""
    return find_endpoint(url, key, "the password field", _secrets(), api)


def _endpoint_fields(saved: Preferences, api: Api) -> Endpoint | None:
    secrets, memory = _secrets(), tab_memory()

    def change_url(text: str) -> None:
        """A URL that is not valid may hold a password or be a key, so it is never stored."""
        memory["invalid url"] = "" if origin(text.strip()) else text.strip()
        if not memory["invalid url"]:
            saved.set("url", text.strip())

    url = memory.get("invalid url") or saved.get("url", "")
    st.text_input(
        "Base URL",
        placeholder=_placeholder(default_url(secrets, api)),
        help="Any server that speaks this API, such as llama.cpp at `http://127.0.0.1:8080`.",
        **controlled("live-url", url, change_url),
    )
    name = _key_field(url, api)
    field = controlled(f"live-{name}", memory.get(name, ""), lambda key: memory.update({name: key}))
    st.text_input("API key", type="password", autocomplete="off", **field)
    try:
        endpoint = _endpoint(url, api)
    except CtxlabError as error:
        quoted(str(error), "error")
        return None
    for caution in endpoint.cautions:
        quoted(caution, "warning")
    if endpoint.key:
        st.caption(f"The key comes from {endpoint.key_source}. It is never stored.")
    elif endpoint.is_local:
        st.caption("No key is sent to this local server.")
    else:
        st.caption("Without a key nothing can be sent, but every request can be read and exported.")
    return endpoint


def _placeholder(url: str) -> str:
    """Hides a URL that is not valid, since it may hold a password."""
    return url if origin(url) else ""


def _secrets() -> dict[str, str]:
    with suppress(FileNotFoundError):
        names = (name for provider in PROVIDERS for name in provider.variables)
        return {name: str(st.secrets[name]) for name in names if name in st.secrets}
    return {}
