"""The sidebar: the policy, the model, the server and the cap."""

from contextlib import suppress
from dataclasses import dataclass

import streamlit as st
import tomli_w

from ctxlab.assembler.policy_files import Data, policy_data, presets, validated
from ctxlab.errors import CtxlabError
from ctxlab.live.cost_estimate import Cap
from ctxlab.live.endpoint import (
    DEFAULT_TIMEOUT,
    KEY_NAMES,
    URL_NAME,
    Endpoint,
    default_model,
    default_url,
    find_endpoint,
    known_models,
    origin,
)
from ctxlab.prices import Prices, Tariff
from ctxlab.prices.notes import ModelUse, price_notes
from ctxlab.ui.library import Opened
from ctxlab.ui.live.state import kept, memory
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.selection import preset_data, preset_of, selection
from ctxlab.ui.text import md, quoted
from ctxlab.ui.widgets import controlled

OWN_POLICY = "Your own"


@dataclass(frozen=True)
class Setup:
    endpoint: Endpoint | None
    """None while the base URL or the key is not valid."""
    model: str
    prices: Prices
    cap: Cap
    timeout: float

    @property
    def tariff(self) -> Tariff | None:
        return self.prices.tariff(self.model, None)


def setup_form(view: Opened, data: Data) -> Setup:
    _policy_box(data)
    st.markdown("###### Where requests go")
    model, prices = _model_box(view, data), view.library.prices
    notes = price_notes(prices, [ModelUse(model, needs_window=True)])
    show_price_notes((note for note in notes if note.kind != "unpriced"), in_sidebar=True)
    endpoint = _endpoint_fields()
    st.markdown("###### Limits")
    if prices.tariff(model, None):
        dollars = st.number_input("Cap for one run, $", 0.0, 1e6, step=1.0, **kept("cap", Cap.dollars))
        cap = Cap(dollars=dollars)
    else:
        tokens = st.number_input(
            "Cap for one run, tokens", 0, 10**12, step=100_000, **kept("tokens", Cap.tokens)
        )
        cap = Cap(tokens=tokens)
        st.caption("This model is unpriced, so the cap counts tokens.")
    timeout = st.number_input("Time-out, seconds", 1, 3600, step=30, **kept("timeout", DEFAULT_TIMEOUT))
    return Setup(endpoint, model, prices, cap, timeout)


def _policy_box(data: Data) -> None:
    if not (name := preset_of(data)):
        memory().values[OWN_POLICY] = data  # so that a look at a preset does not lose it
    options = preset_data() | ({OWN_POLICY: own} if (own := memory().values.get(OWN_POLICY)) else {})

    def choose(name: str) -> None:
        selection().policy = options[name]

    st.selectbox("Policy", list(options), **controlled("live-policy", name or OWN_POLICY, choose))
    if name:
        st.caption(md(presets()[name]))
    else:
        st.code(tomli_w.dumps(policy_data(validated(data))).strip(), "toml")


def _model_box(view: Opened, data: Data) -> str:
    here = selection().here
    model = here.get("model") or str(data.get("model") or default_model(view.thread.turn(view.turn).model))
    st.selectbox(
        "Model",
        list(dict.fromkeys([*known_models(), model])),
        accept_new_options=True,
        help="Type any other name that your server knows.",
        **controlled("live-model", model, lambda it: here.update(model=(it or "").strip())),
    )
    return model


def _endpoint_fields() -> Endpoint | None:
    secrets = _secrets()
    tip = "Any server that speaks the Messages API, such as llama.cpp at `http://127.0.0.1:8080`."
    url = (
        st.text_input("Base URL", placeholder=_placeholder(default_url(secrets)), help=tip, **kept("url", ""))
        or ""
    )
    # A field for each server, so that a key does not follow a change of address.
    field = kept(f"key {origin(url.strip() or default_url(secrets))}", "")
    key = st.text_input("API key", type="password", autocomplete="off", **field) or ""
    try:
        endpoint = find_endpoint(url, key, "the password field", secrets)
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
    """One that is not valid may hold a password."""
    return url if origin(url) else ""


def _secrets() -> dict[str, str]:
    with suppress(FileNotFoundError):
        return {name: str(st.secrets[name]) for name in (URL_NAME, *KEY_NAMES) if name in st.secrets}
    return {}
