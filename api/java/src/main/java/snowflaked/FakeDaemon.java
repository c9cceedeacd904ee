package snowflaked;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.LongStream;

/** Answers the client's requests from memory, for tests that have no daemon. */
final class FakeDaemon implements Endpoint {
    private static final long EPOCH_MILLIS = 1_288_834_974_657L;
    private static final int TIME_SHIFT = 22;
    private static final long NEVER = Long.MAX_VALUE;
    /** Shared, because tests with separate clients often write to one database. */
    private static final AtomicLong LAST_ID = new AtomicLong();

    private record Counter(long value, long expires) { }

    private final Map<String, Counter> counters = new HashMap<>();
    private final Map<String, Long> sequences = new HashMap<>();

    @Override
    public Connection connect(Deadline until) {
        return new MemoryConnection();
    }

    @Override
    public String toString() {
        return "the fake";
    }

    private synchronized String answer(List<String> words) {
        String name = words.get(1);
        try {
            return switch (words.get(0)) {
                case "NEXTRUNS" -> nextIds(Integer.parseInt(name));
                case "NEXTSEQ" -> nextSequence(name, words.subList(2, words.size()));
                case "SEQFLOOR" -> integer(sequences.merge(name, Math.max(Long.parseLong(words.get(2)), 0), Math::max));
                default -> onCounter(words.get(0), name, words.subList(2, words.size()));
            };
        } catch (ArithmeticException e) {
            return "-ERR the number would overflow\r\n";
        }
    }

    private static String nextIds(int count) {
        long now = (System.currentTimeMillis() - EPOCH_MILLIS) << TIME_SHIFT;
        return run(LAST_ID.updateAndGet(last -> Math.max(last, now) + count), count);
    }

    private String nextSequence(String name, List<String> options) {
        int count = options.isEmpty() ? 1 : Integer.parseInt(options.get(0));
        if (count < 1 || count > Snowflaked.MAX_BATCH) {
            return "-ERR the count must be from 1 to " + Snowflaked.MAX_BATCH + "\r\n";
        }
        long last = sequences.merge(name, (long) count, Math::addExact);
        return switch (options.size()) {
            case 0 -> integer(last);
            case 1 -> LongStream.rangeClosed(last - count + 1, last).mapToObj(FakeDaemon::integer)
                .collect(Collectors.joining("", "*" + count + "\r\n", ""));
            default -> run(last, count);
        };
    }

    private String onCounter(String command, String name, List<String> options) {
        Counter stored = counters.computeIfPresent(name, (key, old) -> old.expires() > System.currentTimeMillis() ? old : null);
        long operand = options.isEmpty() ? 1 : Long.parseLong(options.get(0));
        return switch (command) {
            case "INCR", "INCRBY" -> integer(counters.merge(name, new Counter(operand, NEVER),
                (old, added) -> new Counter(Math.addExact(old.value(), operand), old.expires())).value());
            case "GET" -> stored == null ? "$-1\r\n" : integer(stored.value());
            case "SET" -> set(name, operand, options);
            case "PEXPIREAT" -> found(counters.computeIfPresent(name, (key, old) -> new Counter(old.value(), operand)));
            case "DEL" -> found(counters.remove(name));
            default -> "-ERR the fake does not know " + command + "\r\n";
        };
    }

    private String set(String name, long value, List<String> options) {
        counters.put(name, new Counter(value, options.size() > 1 ? Long.parseLong(options.get(2)) : NEVER));
        return "+OK\r\n";
    }

    private static String found(Counter counter) {
        return integer(counter == null ? 0 : 1);
    }

    private static String run(long last, int count) {
        return "*1\r\n*3\r\n" + integer(last - count + 1) + integer(1) + integer(count);
    }

    private static String integer(long value) {
        return ":" + value + "\r\n";
    }

    /** Makes the replies as the requests are sent. */
    private final class MemoryConnection extends Connection {
        private ByteArrayInputStream replies;

        @Override
        void send(byte[] requests, Deadline until) throws IOException {
            ByteArrayInputStream in = new ByteArrayInputStream(requests);
            ByteArrayOutputStream out = new ByteArrayOutputStream();
            while (in.available() > 0) {
                List<String> words = new ArrayList<>();
                for (int left = readLength(in); left > 0; left--) {
                    words.add(new String(in.readNBytes(readLength(in)), UTF_8));
                    in.skipNBytes(2);
                }
                out.writeBytes(answer(words).getBytes(UTF_8));
            }
            replies = new ByteArrayInputStream(out.toByteArray());
        }

        /** Reads a line such as {@code *2} or {@code $4}. */
        private static int readLength(ByteArrayInputStream in) throws IOException {
            in.skipNBytes(1);
            int length = 0;
            for (int digit = in.read(); digit != '\r'; digit = in.read()) {
                length = 10 * length + digit - '0';
            }
            in.skipNBytes(1);
            return length;
        }

        @Override
        int receive(byte[] into, Deadline until) throws IOException {
            return replies.read(into);
        }

        @Override
        boolean isStale() {
            return false;
        }

        @Override
        void close() {
            // It holds nothing.
        }
    }
}
