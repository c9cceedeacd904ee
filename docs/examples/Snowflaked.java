import java.io.BufferedReader;
import java.io.EOFException;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Set;

/** Draws IDs with nothing but the JDK, 16 or later. Threads may share one instance. */
public final class Snowflaked implements AutoCloseable {
    private static final Set<String> MAY_PASS = Set.of("CLOCKBEHIND", "CLOCKAHEAD", "NOSLOT", "STORAGE");
    private static final Duration PATIENCE = Duration.ofSeconds(5);
    private static final Duration PAUSE = Duration.ofMillis(20);

    /** The daemon's answer when it will not issue: a code, the cause and the remedy. */
    public static final class Refusal extends IOException {
        Refusal(String line) {
            super(line);
        }

        public String code() {
            return getMessage().split(" ", 2)[0];
        }
    }

    private final UnixDomainSocketAddress address;
    private SocketChannel channel;
    private BufferedReader replies;

    public Snowflaked(String socket) {
        address = UnixDomainSocketAddress.of(socket);
    }

    /** Returns a new ID, riding out a brief refusal or a restart. A repeat wastes an ID at worst. */
    public long nextId() throws IOException, InterruptedException {
        long start = System.nanoTime();
        while (true) {
            try {
                return ask();
            } catch (IOException failure) {
                boolean lasting = failure instanceof Refusal refusal && !MAY_PASS.contains(refusal.code());
                if (lasting || System.nanoTime() - start > PATIENCE.toNanos()) {
                    throw failure;
                }
            }
            Thread.sleep(PAUSE.toMillis());
        }
    }

    private synchronized long ask() throws IOException {
        String header;
        try {
            if (channel == null) {
                channel = SocketChannel.open(address);
                replies = new BufferedReader(Channels.newReader(channel, StandardCharsets.UTF_8));
            }
            channel.write(StandardCharsets.US_ASCII.encode("*1\r\n$6\r\nNEXTID\r\n"));
            header = readLine();
            if (header.startsWith("$")) {
                String digits = readLine();
                if (!header.equals("$" + digits.length())) {
                    throw new EOFException("snowflaked's reply was cut short");
                }
                return Long.parseLong(digits);
            }
        } catch (IOException broken) {
            close();
            throw broken;
        }
        throw new Refusal(header.substring(1));
    }

    private String readLine() throws IOException {
        String line = replies.readLine();
        if (line == null) {
            throw new EOFException("snowflaked closed the connection");
        }
        return line;
    }

    @Override
    public synchronized void close() throws IOException {
        SocketChannel open = channel;
        channel = null;
        if (open != null) {
            open.close();
        }
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        String socket = System.getenv().getOrDefault("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock");
        try (var snowflaked = new Snowflaked(socket)) {
            for (int n = 0; n < 4; n++) {
                System.out.println(snowflaked.nextId());
            }
        }
    }
}
