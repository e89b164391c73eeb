"""Looks at the machine's processes."""

from contextlib import suppress
from pathlib import Path


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def command_lines():
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found.append(path.read_text(errors="replace"))
    return "\n".join(found)


def listening_addresses(pid):
    """As /proc writes them: 0100007F is 127.0.0.1."""
    sockets = set()
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            sockets.add(str(entry.readlink()))
    lines = (
        line
        for table in ("tcp", "tcp6")
        if (path := Path("/proc/net", table)).exists()
        for line in path.read_text().splitlines()[1:]
    )
    return {
        row[1].partition(":")[0]
        for row in map(str.split, lines)
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    }
