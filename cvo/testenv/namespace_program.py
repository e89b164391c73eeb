"""The program that makes a pod's namespaces, or enters them and becomes a container's process.

A process with threads can do neither, so `isolation` runs this file. Its standard input is a Unix socket.
It runs twice for each pod, so it imports only what loads in a millisecond or two.
"""

# ruff: noqa: PTH102, PTH123, PTH211

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import fcntl
import marshal
import os
import struct
import sys

_SOCKETS_AT_ONCE = 8

_NAMESPACES = {"user": 0x10000000, "net": 0x40000000, "uts": 0x04000000, "mnt": 0x00020000}
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_UNBINDABLE, _MS_SLAVE = 1, 32, 4096, 16384, 1 << 17, 1 << 19
_MNT_DETACH = 2
_SIOCSIFFLAGS, _SIOCSIFADDR, _SIOCSIFNETMASK, _IFF_UP = 0x8914, 0x8916, 0x891C, 1
_RTM_NEWLINK, _REQUEST_ACK_CREATE = 16, 0x405
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_NET_NS_FD = 3, 18, 28
_IFLA_INFO_KIND, _IFLA_INFO_DATA, _VETH_INFO_PEER = 1, 2, 1


def _call(function: str, *arguments: str | int | None) -> None:
    encoded = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    if getattr(_libc, function)(*encoded):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _hold(hostname: str) -> None:
    """Makes the namespaces. Then it answers each byte with new sockets, which stay in their network.

    Services' addresses are in a second network, the gateway's, so that they take none of the pod's ports.
    """
    _call("unshare", _NAMESPACES["user"] | _NAMESPACES["net"] | _NAMESPACES["uts"])
    _socket.sethostname(hostname)
    gateway, in_gateway = os.open("/proc/self/ns/net", os.O_RDONLY), _socket.socket()
    _call("unshare", _NAMESPACES["net"])
    in_pod = _socket.socket()
    _set_up(in_pod, "lo")
    try:
        with open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "wb") as file:
            file.write(b"0")
    except OSError:
        pass  # In some containers /proc/sys is read-only. Only the ports below 1024 depend on it.
    channel = _socket.socket(fileno=0)
    try:
        _add_veth_pair("eth0", gateway)
        _set_up(in_pod, "eth0", "10.97.0.2", "255.254.0.0")
        _set_up(in_gateway, "eth0", "10.97.0.1", "255.254.0.0")
        _set_up(in_gateway, "lo", "10.96.0.0", "255.255.0.0")  # On a loopback, the whole range is local.
        channel.send(b"\1")
    except OSError:
        channel.send(b"\0")  # The kernel has no veth. Only calls from the pod to Services depend on it.
    while request := channel.recv(1):
        if request == b"\1":  # In a thread, since containers enter the network of the main one.
            _thread.start_new_thread(_send_sockets, (channel, gateway))
        else:
            _send_sockets(channel)


def _send_sockets(channel: _socket.socket, network: int | None = None) -> None:
    if network:
        _call("setns", network, 0)
    sockets = [_socket.socket() for _ in range(_SOCKETS_AT_ONCE)]
    numbers = struct.pack(f"{len(sockets)}i", *(each.fileno() for each in sockets))
    channel.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
    for each in sockets:
        each.close()


def _set_up(network: _socket.socket, device: str, *address_and_mask: str) -> None:
    name = device.encode()
    fcntl.ioctl(network, _SIOCSIFFLAGS, struct.pack("16sH22x", name, _IFF_UP))
    for request, text in zip((_SIOCSIFADDR, _SIOCSIFNETMASK), address_and_mask, strict=False):
        fcntl.ioctl(
            network, request, struct.pack("16sH2x4s16x", name, _socket.AF_INET, _socket.inet_aton(text))
        )


def _add_veth_pair(name: str, peer_network: int) -> None:
    """`ip link add NAME type veth peer NAME netns PEER`, as a netlink message."""

    def attribute(kind: int, value: bytes) -> bytes:
        return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)

    link = bytes(16) + attribute(_IFLA_IFNAME, name.encode() + b"\0")
    peer = attribute(_VETH_INFO_PEER, link + attribute(_IFLA_NET_NS_FD, struct.pack("I", peer_network)))
    link += attribute(_IFLA_LINKINFO, attribute(_IFLA_INFO_KIND, b"veth") + attribute(_IFLA_INFO_DATA, peer))
    netlink = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW)
    netlink.send(struct.pack("IHH8x", 16 + len(link), _RTM_NEWLINK, _REQUEST_ACK_CREATE) + link)
    if number := -struct.unpack_from("i", netlink.recv(4096), 16)[0]:
        raise OSError(number, os.strerror(number))


def _enter(pid: int, names: list[str]) -> None:
    for file in [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in names]:
        _call("setns", file, 0)


def _change_root(root: str, steps: list[tuple[str, str, str]]) -> None:
    _call("unshare", _NAMESPACES["mnt"])
    _call("mount", None, "/", None, _MS_REC | _MS_SLAVE, None)
    _call("mount", "tmpfs", root, "tmpfs", 0, None)
    _call("mount", None, root, None, _MS_UNBINDABLE, None)  # Or it would hold a copy of itself.
    for action, path, source in steps:
        try:
            _mount_step(action, root + path, source)
        except OSError as error:
            if action != "host":  # A file of the host may have gone, or be closed to this user.
                raise OSError(f"cannot mount {path}: {error.strerror}") from None
    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _MNT_DETACH)


def _mount_step(action: str, target: str, source: str) -> None:
    if action in ("host", "volume"):
        _call("mount", source, target, None, _MS_BIND | _MS_REC, None)
    elif action == "tmpfs":
        _call("mount", "tmpfs", target, "tmpfs", 0, None)
    elif action == "read-only":
        locked = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        _call("mount", None, target, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | locked, None)
    elif os.path.lexists(target):
        pass
    elif action == "folder":
        os.mkdir(target)
    elif action == "file":
        os.mknod(target)
    else:
        os.symlink(source, target)


def _run() -> None:
    with open(0, "rb", closefd=False) as channel:
        pid, root, steps, folder, program, arguments, environment = marshal.loads(channel.read())
    _enter(pid, ["user", "net", "uts"] if root else ["user", "net", "uts", "mnt"])
    if root:
        _change_root(root, steps)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Python ignores these, and a program would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    if "/" in program:
        os.execve(program, arguments, environment)
    os.execvpe(program, arguments, environment)


if __name__ == "__main__":
    _libc = ctypes.CDLL(None, use_errno=True)
    _errors = os.dup(0)  # A successful exec closes it.
    try:
        if sys.argv[1:]:
            _hold(sys.argv[1])
        else:
            _run()
    except (OSError, ValueError) as _error:
        os.write(_errors, str(_error).encode(errors="replace"))
        sys.exit(128)
