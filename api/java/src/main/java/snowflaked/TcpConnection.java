package snowflaked;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/** A connection over TCP, with or without TLS. */
final class TcpConnection extends Connection {
    /** Firewalls and load balancers forget an idle connection without telling either end. */
    private static final long MAX_IDLE_NANOS = TimeUnit.SECONDS.toNanos(30);

    private final SocketChannel channel;
    private final Socket socket;
    private long lastUsed = System.nanoTime();

    private TcpConnection(SocketChannel channel, Socket socket) {
        this.channel = channel;
        this.socket = socket;
    }

    /** Connects, with TLS unless {@code tls} is null. The name is looked up anew each time. */
    static Connection open(String host, int port, SSLContext tls, Deadline until) throws IOException {
        SocketChannel channel = SocketChannel.open();
        try {
            Socket plain = channel.socket();
            plain.setTcpNoDelay(true);
            plain.connect(new InetSocketAddress(host, port), until.millisLeft());
            if (tls == null) {
                return new TcpConnection(channel, plain);
            }
            SSLSocket secure = (SSLSocket) tls.getSocketFactory().createSocket(plain, host, port, true);
            SSLParameters parameters = secure.getSSLParameters();
            parameters.setEndpointIdentificationAlgorithm("HTTPS"); // Without this, Java accepts a certificate for any name.
            secure.setSSLParameters(parameters);
            secure.setSoTimeout(until.millisLeft());
            secure.startHandshake();
            return new TcpConnection(channel, secure);
        } catch (IOException e) {
            discard(channel);
            throw e;
        }
    }

    /** This does not block: earlier requests have been answered, and a round trip's requests fit the send buffer. */
    @Override
    void send(byte[] requests, Deadline until) throws IOException {
        lastUsed = System.nanoTime();
        socket.getOutputStream().write(requests);
    }

    @Override
    int receive(byte[] into, Deadline until) throws IOException {
        socket.setSoTimeout(until.millisLeft());
        return socket.getInputStream().read(into);
    }

    /** TCP accepts a write after the daemon has closed, so without this the first write after a restart would be in doubt. */
    @Override
    boolean isStale() {
        if (System.nanoTime() - lastUsed > MAX_IDLE_NANOS) {
            return true;
        }
        try {
            channel.configureBlocking(false);
            int unasked = channel.read(ByteBuffer.allocate(1));
            channel.configureBlocking(true);
            return unasked != 0;
        } catch (IOException e) {
            return true;
        }
    }

    /** Closes the channel and not the TLS socket, whose closing can wait for the daemon. */
    @Override
    void close() {
        discard(channel);
    }
}
