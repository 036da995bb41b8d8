"""Without a token, the server must not open a private index to the machine's other users.

Linux says which user owns the far end of a loopback connection: see sock_diag(7). Other systems do not.
"""

import errno
import os
import socket
import struct
import sys

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL = 0xFFFFFFFF
# nlmsghdr; then inet_diag_req_v2: family, protocol and states; ports and addresses; interface and cookie.
_REQUEST = struct.Struct("=IHH8x BB2xI 2s2s16s16s III")
# The type in nlmsghdr, and the user and the inode that end inet_diag_msg.
_REPLY = struct.Struct("=4xH10x 64xII")


def may_use(index: str, client: socket.socket) -> bool:
    """Whether the client's user could read the index's file itself, as far as can be told."""
    if sys.platform != "linux":
        return True
    import pwd

    try:
        status = os.stat(index)
        mode, owner, group = status.st_mode, status.st_uid, status.st_gid
    except OSError:
        mode, owner, group = 0, 0, 0
    if mode & 0o004 or (user := _user_of(client)) in (None, 0, os.geteuid(), owner):
        return True
    try:
        account = pwd.getpwuid(user or 0)
    except KeyError:
        return False
    return bool(mode & 0o040) and group in os.getgrouplist(account.pw_name, account.pw_gid)


def _user_of(client: socket.socket) -> int | None:
    """None if the kernel does not tell, and -1 if the client has gone."""
    try:
        ends = client.getpeername(), client.getsockname()
    except OSError:
        return -1
    ports = [end[1].to_bytes(2) for end in ends]
    addresses = [socket.inet_pton(client.family, end[0].partition("%")[0]) for end in ends]
    header = _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    request = _REQUEST.pack(
        *header, client.family, socket.IPPROTO_TCP, _ALL, *ports, *addresses, 0, _ALL, _ALL
    )
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(request)
            kind, user, inode = _REPLY.unpack_from(kernel.recv(1024).ljust(_REPLY.size))
    except OSError as error:
        # For want of file handles the question must not go unasked.
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        return None
    if kind == _SOCK_DIAG_BY_FAMILY:
        return user if inode else -1  # A socket that has been closed has no inode, and passes for root's.
    # Its end is elsewhere, as under WSL, unless it has just been reset.
    return -1 if client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) else None
