package snowflaked;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import javax.net.ssl.SSLContext;

/** Where a daemon is, and how to log in to it. */
final class DaemonEndpoint implements Endpoint {
    private final InetSocketAddress address;
    private final SSLContext tls;
    private final byte[] login;
    private volatile Path socket;

    /** Any argument may be null. With no socket and no address, the socket is looked for. */
    DaemonEndpoint(Path socket, InetSocketAddress address, SSLContext tls, byte[] login) {
        this.socket = socket;
        this.address = address;
        this.tls = tls;
        this.login = login;
    }

    @Override
    public Connection connect(Deadline until) throws IOException {
        Connection connection = address == null
            ? openSocket(until)
            : TcpConnection.open(address.getHostString(), address.getPort(), tls, until);
        try {
            if (login != null) {
                connection.send(login, until);
                connection.read(until);
            }
            return connection;
        } catch (IOException | RefusalException e) {
            connection.close();
            throw e;
        }
    }

    private Connection openSocket(Deadline until) throws IOException {
        Path path = socket == null ? SocketFinder.ofThisProcess().find() : socket;
        Connection connection = UnixConnection.open(path, until);
        // Staying with the first daemon found keeps a restart from switching to an unrelated one.
        socket = path;
        return connection;
    }

    @Override
    public String toString() {
        if (address != null) {
            return address.getHostString() + ":" + address.getPort();
        }
        return socket == null ? "its usual socket" : socket.toString();
    }
}
