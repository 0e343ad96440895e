"""An address is split from its password as soon as it is seen.

The password stays here, so whatever prints, stores or sends an address cannot give it away.
"""

import re
from urllib.parse import quote, unquote

# A password may hold anything, so it runs to the last @. Digits before a slash are a port.
WITH_PASSWORD = re.compile(r"(?P<user>\b[\w+.-]+://[^:/\s]*):(?!\d*/)(?P<password>.*)@")
SECRET_KEY = re.compile(r"(?<=[?&])(?P<key>password|sslpassword)=(?P<value>[^&\s]*)(?P<more>&?)")
HIDDEN, LEAST_HIDDEN = "***", 6  # A shorter password, such as "admin", may be an ordinary word.
_passwords: dict[str, str] = {}  # By scheme, user and host.
_queries: dict[str, str] = {}  # The secret part of a query, by the address without it.


def withheld(text: str) -> str:
    """Return an address without its secrets, and remember those."""
    password, query = None, "&".join(f"{k}={v}" for k, v, _ in SECRET_KEY.findall(text))
    text = SECRET_KEY.sub("", text).rstrip("?&") if query else text
    if match := WITH_PASSWORD.match(text):
        user = match["user"].replace("@", "%40")
        text, password = f"{user}@{text[match.end() :]}", match["password"]
    if text.startswith(("http://", "https://")) and "?" in text:  # It may be signed.
        text, _, query = text.partition("?")
    if password:
        _passwords[_origin(text)] = quote(unquote(password), safe="")
    if query:
        _queries[text] = query
    return text


def revealed(text: str) -> str:
    """Put an address's secrets back, for the one library that connects."""
    if query := _queries.get(text):
        text += ("&" if "?" in text else "?") + query
    if password := _passwords.get(origin := _origin(text)):
        user, _, host = origin.rpartition("@")
        return f"{user}:{password}@{host}{text[len(origin) :]}"
    return text


def scrubbed(text: str) -> str:
    """Hide any secret in a text that somebody else wrote, such as a library's error."""
    for secret in (*_passwords.values(), *_queries.values()):
        for spelling in (secret, unquote(secret)) if len(secret) >= LEAST_HIDDEN else ():
            text = text.replace(spelling, HIDDEN)
    text = SECRET_KEY.sub(rf"\g<key>={HIDDEN}\g<more>", text)
    return re.sub(r"(://[^:/\s]*):(?!\d*/)\S*@", rf"\1:{HIDDEN}@", text)


def _origin(text: str) -> str:
    return "/".join(text.split("/")[:3]).partition("?")[0]
