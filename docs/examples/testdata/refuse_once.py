"""refuse_once.py SOCKET CODE: refuses one request with CODE, hangs up, then relays to the daemon."""

import os
import socket
import sys

listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()

with listener.accept()[0] as client:
    client.recv(1024)
    client.sendall(f"-{sys.argv[2]} as a test\r\n".encode())

with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.environ["SNOWFLAKED_SOCKET"])
    while request := client.recv(1024):
        daemon.sendall(request)
        client.sendall(daemon.recv(1024))
