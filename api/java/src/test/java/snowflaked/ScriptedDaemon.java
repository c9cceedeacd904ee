package snowflaked;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import snowflaked.testing.Daemon;

/** Stands in for the daemon where a test needs answers that the real one cannot be made to give. */
final class ScriptedDaemon implements AutoCloseable {
    /** As a reply, closes the connection. */
    static final String HANG_UP = "";

    interface Script {
        String reply(int index, String request) throws InterruptedException;
    }

    private final Path socket;
    private final Script script;
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final List<String> requests = new CopyOnWriteArrayList<>();

    ScriptedDaemon(Path directory, Script script) throws IOException {
        this.socket = Files.createTempDirectory(directory, "").resolve("s");
        this.script = script;
        ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
        listener.bind(UnixDomainSocketAddress.of(socket));
        threads.submit(() -> {
            while (true) {
                SocketChannel accepted = listener.accept();
                threads.submit(() -> serve(accepted));
            }
        });
    }

    /** Answers a request for runs with the numbers from the first on. */
    static String run(long first, String request) {
        String id = Long.toString(first);
        String count = request.split(" ")[request.startsWith("NEXTSEQ") ? 2 : 1];
        return "*1\r\n*3\r\n$" + id.length() + "\r\n" + id + "\r\n:1\r\n:" + count;
    }

    private Void serve(SocketChannel channel) throws IOException, InterruptedException {
        try (BufferedReader in = new BufferedReader(Channels.newReader(channel, UTF_8))) {
            for (String header = in.readLine(); header != null; header = in.readLine()) {
                StringJoiner request = new StringJoiner(" ");
                for (int words = Integer.parseInt(header.substring(1)); words > 0; words--) {
                    in.readLine();
                    request.add(in.readLine());
                }
                requests.add(request.toString());
                String reply = script.reply(requests.size() - 1, request.toString());
                if (reply.equals(HANG_UP)) {
                    break;
                }
                channel.write(UTF_8.encode(reply + "\r\n"));
            }
        }
        return null;
    }

    SnowflakedBuilder client() {
        return Snowflaked.builder().socket(socket).patience(Daemon.PATIENCE);
    }

    Endpoint endpoint() {
        return new DaemonEndpoint(socket, null, null, null);
    }

    List<String> requests() {
        return requests;
    }

    @Override
    public void close() {
        threads.shutdownNow();
    }
}
