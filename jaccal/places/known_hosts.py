"""Log in only to an SFTP server whose key is known, as `ssh` does. fsspec would trust any."""

from pathlib import Path

import paramiko

from jaccal.errors import InputError

LISTS = "~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"


class KnownHosts(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    """Checks a server's key against OpenSSH's lists, before any password is sent."""

    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        """Refuse a key that no list has for this host."""
        lists = (path for name in LISTS if (path := Path(name).expanduser()).is_file())
        if not any(paramiko.HostKeys(str(path)).check(hostname, key) for path in lists):
            host, _, port = hostname.removeprefix("[").partition("]:")
            raise InputError(
                f"{hostname} shows the key {key.fingerprint}, which {LISTS[0]} does not have for "
                "it. Nothing was sent. If its owner confirms that key, add it with "
                f"`ssh-keyscan -p {port or 22} {host} >> {LISTS[0]}`."
            )
