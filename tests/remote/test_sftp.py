import asyncio
import threading
from pathlib import Path
from urllib.parse import quote

import pytest

from servers import PASSWORD
from support import clean, hide, read, survey, write

asyncssh = pytest.importorskip("asyncssh")
pytestmark = pytest.mark.slow
MASKED = hide(survey(60, 4))


def know(port, key):
    write(".ssh/known_hosts", f"[127.0.0.1]:{port} {key.export_public_key().decode()}")


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    """A real server on loopback, whose root is the folder `site`. Yield its host and port."""

    key = asyncssh.generate_private_key("ssh-ed25519")

    class Door(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            write("tried", username)
            return (username, password) == ("an@lyst", PASSWORD)

    async def listen():
        root = bytes(tmp_path / "site")
        files = {"sftp_factory": lambda channel: asyncssh.SFTPServer(channel, root)}
        return await asyncssh.create_server(Door, "127.0.0.1", 0, server_host_keys=[key], **files)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    Path("site").mkdir()
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    know(server.get_port(), key)
    yield f"127.0.0.1:{server.get_port()}"
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)


@pytest.mark.usefixtures("stored")
def test_a_command_and_a_job_read_and_publish_over_sftp(cli, sftp):
    site, quick = (
        f"sftp://an%40lyst:{quote(PASSWORD, safe='')}@{sftp}",
        ("--method", "mode", "--direct"),
    )
    write("site/drop/a.csv", MASKED)
    for _ in ("new", "again"):
        cli("impute", f"{site}/drop/a.csv", "-o", f"{site}/deep/out.csv", *quick)
    assert read("site/deep/out.csv").equals(clean(MASKED, method="mode").table)
    assert {path.name for path in Path("site/deep").iterdir()} == {"out.csv", "out.flags.csv"}

    write("book.toml", 'id = "id"')
    places = f'input = "{site}/drop/*.csv"\noutput = "{site}/clean/{{stem}}.csv"'
    write("job.toml", f'{places}\ncodebook = "book.toml"\nfill = "draw"\nmethod = "mode"')
    assert "Filled" in cli("impute", "--job", "job.toml").out
    assert "Skipped" in cli("impute", "--job", "job.toml").out
    assert "credentials" in cli("check", f"sftp://other:wrong-one@{sftp}/drop/a.csv", status=2).err


@pytest.mark.parametrize("has_another", [False, True])
def test_a_server_with_an_unknown_key_gets_no_password_and_no_file(cli, sftp, has_another):
    Path(".ssh/known_hosts").unlink()
    if has_another:
        know(sftp.split(":")[1], asyncssh.generate_private_key("ssh-ed25519"))
    output = f"sftp://an%40lyst:{quote(PASSWORD, safe='')}@{sftp}/out.csv"
    said = cli("impute", write("in.csv", MASKED), "-o", output, "--direct", status=2).err
    assert "SHA256:" in said and "ssh-keyscan" in said
    assert not Path("tried").exists() and not list(Path("site").iterdir())
