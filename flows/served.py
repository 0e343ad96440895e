"""Flows that find a Prefect server, or bring their own."""

import functools
import ipaddress
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx
from prefect import Flow
from prefect.context import FlowRunContext, SyncClientContext
from prefect.settings import get_current_settings, temporary_settings
from pydantic_core import to_jsonable_python

from jaccal.errors import BusyError, InputError, JaccalError, in_full
from jaccal.flows.server import embedded_server, keep_history
from jaccal.places import faults
from jaccal.places.addresses import without_secrets
from jaccal.runtime import progress
from jaccal.tasks.redaction import discreet

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

OR_ELSE = "unset PREFECT_API_URL to use an embedded one, or pass --direct."


class ServedFlow(Flow[Parameters, Result]):
    """A flow that brings a server if it is called without one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the flow. Errors come in full, unless another flow would pass them to Prefect."""
        # Prefect records a flow's parameters.
        args = tuple(map(without_secrets, args))
        kwargs = {name: without_secrets(value) for name, value in kwargs.items()}
        if FlowRunContext.get():
            return super().__call__(*args, **kwargs)
        with prefect_api():
            try:
                return super().__call__(*args, **kwargs)
            except Exception as error:  # noqa: BLE001 - raised below, with no stand-in as context
                whole = in_full(error)
            raise whole

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Spell them for the server. Prefect would import FastAPI for that, which is slow."""
        spelt = to_jsonable_python(parameters, fallback=lambda v: f"<{type(v).__name__}>")
        with suppress(LookupError, TypeError):  # A query may name a respondent.
            if (layout := spelt["settings"]["file"])["query"]:
                layout["query"] = "(withheld)"
        return dict(spelt)

    def with_options(self, **options: Any) -> Any:
        """Return a changed copy, which Prefect would make a plain flow."""
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        return changed


def flow(name: str) -> Callable[[Callable[Parameters, Result]], Flow[Parameters, Result]]:
    """Make a flow. Its result, and any error that may quote a respondent, stay out of Prefect."""

    def make(function: Callable[Parameters, Result]) -> Flow[Parameters, Result]:
        @functools.wraps(function)
        def explained(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            with faults.explaining():
                return function(*args, **kwargs)

        @functools.wraps(function)
        def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            try:
                return discreet(explained, reads_answers=False)(*args, **kwargs)
            except Exception as error:
                if in_full(error) is not error:
                    tell_operator(f"error: {in_full(error)}")
                raise

        return ServedFlow(run, name=name, persist_result=False)

    return make


def tell_operator(message: str) -> None:
    """Print what Prefect may not be told, if this is a scheduled run: it has no caller to do so."""
    context = FlowRunContext.get()
    if context and context.flow_run and context.flow_run.deployment_id:
        sys.stderr.write(f"{progress.printable(message)}\n")  # Prefect may be logging `print`.


@contextmanager
def prefect_api() -> Iterator[None]:
    """Make sure that a Prefect API answers: the one that is set, or else the embedded one."""
    url = get_current_settings().api.url
    with ExitStack() as stack:
        if not url:
            stack.enter_context(temporary_settings({"api.url": embedded_server()}))
        try:
            _bypass_proxies(get_current_settings().api.url or "")
            shared = SyncClientContext()  # The flow goes on with this client.
            client = stack.enter_context(shared.client)
            if fault := client.api_healthcheck():
                raise fault
            client.read_flows(limit=1)  # The health check asks for no password.
            stack.enter_context(shared)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, RuntimeError) as error:
            raise _explained(url, error) from None
        try:
            yield
        except httpx.HTTPError as error:
            raise _explained(url, error) from None
        finally:
            if not url:
                keep_history()


def _bypass_proxies(url: str) -> None:
    """Reach a server on this machine directly. No proxy can, yet Prefect's client would ask one."""
    host, is_local = urlsplit(url).hostname or "", False
    with suppress(ValueError):
        is_local = host == "localhost" or ipaddress.ip_address(host).is_loopback
    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if is_local and proxies and exempt != "*" and host not in exempt.split(","):
        # Once one of these variables is set, Python no longer asks the system for its proxies.
        os.environ.update({f"{scheme}_proxy": proxy for scheme, proxy in proxies.items()})
        os.environ["no_proxy"] = f"{exempt},{host}".strip(",")


def _explained(url: str | None, error: Exception) -> JaccalError:
    server = f"Prefect's server at {url}" if url else "The embedded Prefect server"
    if isinstance(error, httpx.HTTPStatusError):
        reply = error.response
        message = f"{server} answers {reply.status_code} {reply.reason_phrase}."
        if reply.status_code in (401, 403):
            return InputError(
                f"{message} Set PREFECT_API_AUTH_STRING or PREFECT_API_KEY, {OR_ELSE}"
            )
        if reply.is_server_error or reply.status_code in (408, 429):
            return BusyError(f"{message} Try again later, {OR_ELSE}")
        return InputError(f"{message} Check the address, which ends in /api, {OR_ELSE}")
    if isinstance(error, httpx.TransportError) and not isinstance(error, httpx.UnsupportedProtocol):
        return BusyError(f"{server} does not answer ({error}). Start it, {OR_ELSE}")
    return InputError(f"{server} cannot be used ({error}). Check the address, {OR_ELSE}")
