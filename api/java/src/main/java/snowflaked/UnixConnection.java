package snowflaked;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.CancelledKeyException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.file.AccessMode;
import java.nio.file.Path;

/** A connection on a Unix socket. Java gives those no timeouts, so it waits in a selector. */
final class UnixConnection extends Connection {
    private final SocketChannel channel;
    private final Selector selector;

    private UnixConnection(SocketChannel channel, Selector selector) {
        this.channel = channel;
        this.selector = selector;
    }

    static Connection open(Path socket, Deadline until) throws IOException {
        // Unlike connect, this tells a lack of permission from other failures.
        socket.getFileSystem().provider().checkAccess(socket, AccessMode.WRITE);
        SocketChannel channel = SocketChannel.open(StandardProtocolFamily.UNIX);
        Selector selector = null;
        try {
            selector = Selector.open();
            UnixConnection connection = new UnixConnection(channel, selector);
            channel.configureBlocking(false);
            channel.connect(UnixDomainSocketAddress.of(socket));
            while (!channel.finishConnect()) {
                connection.await(SelectionKey.OP_CONNECT, until);
            }
            return connection;
        } catch (IOException e) {
            discard(channel);
            if (selector != null) {
                discard(selector);
            }
            throw e;
        }
    }

    @Override
    void send(byte[] requests, Deadline until) throws IOException {
        ByteBuffer unsent = ByteBuffer.wrap(requests);
        try {
            channel.write(unsent);
            while (unsent.hasRemaining()) {
                await(SelectionKey.OP_WRITE, until);
                channel.write(unsent);
            }
        } catch (ClosedChannelException e) {
            throw e; // A close from another thread can hide how much was written.
        } catch (IOException e) {
            throw unsent.position() == 0 ? new NotSentException(e) : e;
        }
    }

    @Override
    int receive(byte[] into, Deadline until) throws IOException {
        int count = 0;
        while (count == 0) {
            await(SelectionKey.OP_READ, until);
            count = channel.read(ByteBuffer.wrap(into));
        }
        return count;
    }

    private void await(int operation, Deadline until) throws IOException {
        if (Thread.currentThread().isInterrupted()) {
            throw new InterruptedIOException();
        }
        try {
            channel.register(selector, operation);
            selector.select(ready -> { }, until.millisLeft());
        } catch (ClosedSelectorException | CancelledKeyException e) {
            throw new ClosedChannelException();
        }
    }

    /** A write to a Unix socket that the daemon has closed fails at once. */
    @Override
    boolean isStale() {
        return false;
    }

    @Override
    void close() {
        discard(channel);
        discard(selector);
    }
}
