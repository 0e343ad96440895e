"""Objects in S3, and in any other store that fsspec reaches. Each call is retried."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import fsspec

from jaccal.errors import InputError, JaccalError, TransientError, brief
from jaccal.places import faults
from jaccal.places.retries import retried
from jaccal.places.secrets import revealed, scrubbed

Result = TypeVar("Result")
BLOCK = 2**24
WHOLE_OR_NOTHING = {"s3", "gs", "abfs", "az", "memory"}  # Elsewhere an upload shows as it grows.
NO_CREDENTIALS = (
    "NoCredentialsError",
    "PartialCredentialsError",
    "ProfileNotFound",
    "AuthenticationException",
    "BadAuthenticationType",
)
BAD_ADDRESS = (ValueError, TypeError, NotImplementedError, IsADirectoryError, NotADirectoryError)
LOGINS, CONNECT_SECONDS = ("sftp:", "ssh:", "ftp:"), 20
# Our own retries are slower to give up, and say what they are waiting for.
S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,
    "config_kwargs": {"retries": {"total_max_attempts": 1}},
}


@retried
def exists(address: str) -> bool:
    """Whether there is such an object. A store that refuses to say is a fault."""
    with _connected(address, "read") as (store, key):
        with suppress(FileNotFoundError):
            return bool(store.info(key)["type"] == "file")
        return False


@retried
def read(address: str, take: Callable[[Iterator[bytes]], Result]) -> Result:
    """Download one version of an object, and hand it over in blocks."""
    with _connected(address, "read") as (store, key), store.open(key, block_size=BLOCK) as file:
        return take(iter(partial(file.read, BLOCK), b""))


@retried
def listing(pattern: str) -> dict[str, tuple[float, int]]:
    """Return the objects that match, each with its time and its size. All pages are read."""
    with _connected(pattern, "read") as (store, key):
        matches = store.glob(key, detail=True)
        fixed = _before_magic(key)
        if not matches and (root := key.lstrip("/").partition("/")[0]) in fixed:
            # Fail if the bucket is absent, so that this is not mistaken for an empty one.
            store.info(key[: key.index(root) + len(root)])
    start = _before_magic(pattern)
    return {
        start + name[len(fixed) :]: (_modified(about), about["size"])
        for name, about in sorted(matches.items())
        if about["type"] == "file" and not name.endswith("/")
    }


@retried
def check_writable(address: str) -> None:
    """Refuse wrong credentials or an absent bucket, before any long work."""
    with _connected(address, "write") as (store, key):
        if "s3" in store.protocol:
            with suppress(PermissionError):  # One may be allowed a prefix, and not its bucket.
                store.call_s3("head_bucket", Bucket=key.partition("/")[0])
        with suppress(FileNotFoundError):
            store.info(key)


@retried
def upload(file: Path, address: str) -> None:
    """Publish an object, whole or not at all."""
    with _connected(address, "write") as (store, key):
        if WHOLE_OR_NOTHING.intersection([store.protocol, *store.protocol]):
            store.put_file(str(file), key)
            return
        folder, _, name = key.rpartition("/")
        store.makedirs(folder, exist_ok=True)
        store.put_file(str(file), aside := f"{folder}/.{name}.{os.urandom(4).hex()}.jaccal-part")
        store.mv(aside, key)


@retried
def remove(address: str) -> None:
    """Remove an object, if there is one."""
    with _connected(address, "write") as (store, key), suppress(FileNotFoundError):
        store.rm_file(key)


@contextmanager
def _connected(address: str, verb: faults.Verb) -> Iterator[tuple[Any, str]]:
    is_s3 = address.startswith(("s3:", "s3a:"))
    try:
        url, options = revealed(address), dict(S3_OPTIONS if is_s3 else {})
        if address.startswith(LOGINS):  # fsspec would pass these on as the address spells them.
            parts = urlsplit(url)
            login = {"username": parts.username, "password": parts.password}
            options = {key: unquote(value) for key, value in login.items() if value}
            options["timeout"] = CONNECT_SECONDS
            if not address.startswith("ftp:"):
                options["host_key_policy"] = import_module("jaccal.places.known_hosts").KnownHosts()
            url = url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
        store, key = fsspec.core.url_to_fs(url, skip_instance_cache=True, **options)
        if is_s3:
            store.retries = 1
        with closing(store.client) if "sftp" in store.protocol else nullcontext():
            yield store, key
    except JaccalError:
        raise
    except ImportError as error:
        extra = "s3" if is_s3 else "sftp" if address.startswith("sftp:") else None
        install = f"Install jaccal with its extra, as in `pip install '.[{extra}]'`"
        remedy = install if extra else error
        raise InputError(f"Cannot {verb} {address}, as its library is missing. {remedy}.") from None
    except Exception as error:  # noqa: BLE001 - each store's library has errors of its own
        raise _explained(f"Cannot {verb} {address}", error, is_s3) from None


def _explained(problem: str, error: Exception, is_s3: bool) -> JaccalError:
    kind, status = type(error).__name__, getattr(error, "status", None)
    reason = brief(scrubbed(str(error) or kind), 200).rstrip(".")
    if isinstance(error, FileNotFoundError):
        return InputError(f"{problem}: there is no such bucket or object. Check the address.")
    if isinstance(error, PermissionError) or kind in NO_CREDENTIALS or status in (401, 403):
        aws = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or a role"
        usual = f": {aws}" if is_s3 else ""
        return InputError(f"{problem}: {reason}. Check the credentials and their rights{usual}.")
    if isinstance(error, BAD_ADDRESS) or kind == "ParamValidationError":
        return InputError(f"{problem}: {reason}. Check the address.")
    return TransientError(f"{problem}: {reason}.")


def _before_magic(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0]


def _modified(about: dict[str, Any]) -> float:
    moment = next((about[k] for k in ("LastModified", "last_modified", "mtime") if about.get(k)), 0)
    return float(moment.timestamp() if hasattr(moment, "timestamp") else moment)
