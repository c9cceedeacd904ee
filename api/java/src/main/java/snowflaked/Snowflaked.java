package snowflaked;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.OptionalLong;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Draws IDs, counters and sequences from a snowflaked daemon.
 *
 * <p>One client serves any number of threads. It connects on first use, and rides out a restart of the daemon or
 * a brief refusal for as long as its patience lasts. A call that fails throws {@link SnowflakedException}.
 * A write to a counter whose answer is lost fails with the code {@code UNCERTAIN}. Only {@link #nextUnique} tries again.
 */
public final class Snowflaked implements AutoCloseable {
    /** The most IDs or sequence numbers that one request can ask for. */
    public static final int MAX_BATCH = 100_000;

    /** A larger draw waits for the clock's ticks, and must not delay single IDs. */
    private static final int MAX_SMALL_DRAW = 256;
    private static final int MAX_NAME_BYTES = 512;
    /** A sequence that waits for etcd delays those on the same connection, so they are spread over several. */
    private static final int SEQUENCE_CONNECTIONS = 16;

    /** Null unless keys are drawn ahead while {@link #nextId} is not. */
    final DrawAhead keyStock;

    private final ExecutorService workers = Executors.newCachedThreadPool(Snowflaked::newWorker);
    private final List<Pipeline<?, ?>> pipelines = new ArrayList<>();
    private final Settings settings;
    private final Retries retries;
    private final Pipeline<Integer, long[]> smallDraws;
    private final Pipeline<Integer, long[]> largeDraws;
    private final Pipeline<byte[], Resp.Reply> counters;
    private final Pipeline<byte[], Resp.Reply> floors;
    private final List<Pipeline<byte[], Resp.Reply>> sequences;
    private final DrawAhead stock;
    private final SequenceStocks sequenceStocks;

    Snowflaked(Settings settings) {
        this.settings = settings;
        retries = new Retries(settings);
        smallDraws = newPipeline(new IdBatching());
        largeDraws = newPipeline(new IdBatching());
        counters = newPipeline(new CommandBatching());
        floors = newPipeline(new CommandBatching());
        sequences = Stream.generate(() -> newPipeline(new CommandBatching())).limit(SEQUENCE_CONNECTIONS).toList();
        stock = newIdStock(settings.maxAge());
        keyStock = stock == null ? newIdStock(settings.keyMaxAge()) : null;
        long sequenceMaxAge = settings.sequenceMaxAge().toNanos();
        sequenceStocks =
            sequenceMaxAge > 0 ? new SequenceStocks(this::sequencePipeline, sequenceMaxAge, Snowflaked::newWorker) : null;
    }

    /** Returns a client with the default settings, for the daemon on this host. */
    public static Snowflaked create() {
        return builder().build();
    }

    /** Returns a client for tests, which needs no daemon. Its numbers are in memory, and <b>repeat in other processes</b>. */
    public static Snowflaked fake() {
        return builder().build(new FakeDaemon(), List.of());
    }

    /** Starts a client with other settings. */
    public static SnowflakedBuilder builder() {
        return new SnowflakedBuilder(System.getenv());
    }

    /** Returns a new ID. Without a maximum age, it was drawn after the call began. */
    public long nextId() {
        return stock == null ? ask(smallDraws, 1)[0] : takeId(stock);
    }

    long takeId(DrawAhead from) {
        retries.checkOpen();
        long id = from.poll();
        if (id != Block.NONE) {
            return id;
        }
        long began = System.nanoTime();
        return retries.run(until -> from.take(began, until));
    }

    /** Returns new IDs in increasing order. The patience applies to each {@link #MAX_BATCH} of them. */
    public long[] nextIds(int count) {
        if (count < 0) {
            throw new IllegalArgumentException("the count must not be negative, but is " + count);
        }
        long[] ids = new long[count];
        int filled = 0;
        while (filled < count) {
            if (stock != null) {
                // Going around the stock would put these above IDs that later calls get from it.
                ids[filled++] = nextId();
            } else {
                int part = Math.min(count - filled, MAX_BATCH);
                System.arraycopy(ask(part <= MAX_SMALL_DRAW ? smallDraws : largeDraws, part), 0, ids, filled, part);
                filled += part;
            }
        }
        return ids;
    }

    /** Adds one to a counter and returns the new value. A new counter starts at 0. */
    public long increment(String name) {
        return change("INCR", checked(name)).number();
    }

    /**
     * Returns a number from a counter, for uses in which a gap is fine. Unlike {@link #increment}, it tries again when
     * an answer is lost, so the counter may rise by more than one, and may have risen if the call fails.
     */
    public long nextUnique(String name) {
        return retries.run(attempt(counters, Resp.request("INCR", checked(name))),
            refusal -> refusal.mayPass() || refusal.mayHaveBeenApplied()).number();
    }

    /** Returns a number such as {@code 20270102-000123}, with the date in UTC. */
    public String nextDaily(String name) {
        return nextDaily(name, ZoneOffset.UTC);
    }

    /** Returns today's date in the zone, and a {@link #nextUnique} of six digits or more from the counter NAME:YYYYMMDD. */
    public String nextDaily(String name, ZoneId zone) {
        String day = LocalDate.now(zone).format(DateTimeFormatter.BASIC_ISO_DATE);
        return String.format(Locale.ROOT, "%s-%06d", day, nextUnique(checked(name) + ":" + day));
    }

    /** Adds an amount, which may be negative, to a counter and returns the new value. */
    public long incrementBy(String name, long amount) {
        return change("INCRBY", checked(name), Long.toString(amount)).number();
    }

    /** Returns a counter's value, if it exists. */
    public OptionalLong get(String name) {
        Resp.Reply reply = ask(counters, Resp.request("GET", checked(name)));
        return reply.text() == null ? OptionalLong.empty() : OptionalLong.of(reply.number());
    }

    /** Sets a counter, and takes away any expiry. */
    public void set(String name, long value) {
        change("SET", checked(name), Long.toString(value));
    }

    /** Sets a counter that expires at the given time. */
    public void set(String name, long value, Instant expires) {
        change("SET", checked(name), Long.toString(value), "PXAT", Long.toString(expires.toEpochMilli()));
    }

    /** Sets when a counter expires, and reports whether it exists. */
    public boolean expireAt(String name, Instant expires) {
        return change("PEXPIREAT", checked(name), Long.toString(expires.toEpochMilli())).number() == 1;
    }

    /** Removes a counter, and reports whether it existed. */
    public boolean delete(String name) {
        return change("DEL", checked(name)).number() == 1;
    }

    /** Returns the next number of a sequence: unique in the cluster, and increasing on the daemon's host. */
    public long nextSequence(String name) {
        long number = sequenceStocks == null ? Block.NONE : sequenceStocks.poll(name);
        return number != Block.NONE ? number : awaitSequence(checked(name));
    }

    private long awaitSequence(String name) {
        if (sequenceStocks == null) {
            return ask(sequencePipeline(name), Resp.request("NEXTSEQ", name)).number();
        }
        long began = System.nanoTime();
        return retries.run(until -> sequenceStocks.take(name, began, until));
    }

    /** Returns from 1 to {@link #MAX_BATCH} numbers of a sequence. They increase, but may have gaps. */
    public long[] nextSequence(String name, int count) {
        if (sequenceStocks != null && count > 0 && count <= MAX_BATCH) {
            // Going around the stock would put these above numbers that later calls get from it.
            return LongStream.generate(() -> nextSequence(name)).limit(count).toArray();
        }
        Resp.Reply reply = ask(sequencePipeline(name), Resp.request("NEXTSEQ", checked(name), Integer.toString(count)));
        return reply.items().stream().mapToLong(Resp.Reply::number).toArray();
    }

    /** Makes a sequence give only numbers above the floor from now on, but for those that other clients have drawn ahead. */
    public void setSequenceFloor(String name, long floor) {
        ask(floors, Resp.request("SEQFLOOR", checked(name), Long.toString(floor)));
        if (sequenceStocks != null) {
            sequenceStocks.drop(name);
        }
    }

    /** Closes the connections, and makes calls in progress and later calls fail. */
    @Override
    public void close() {
        retries.close();
        if (sequenceStocks != null) {
            sequenceStocks.close();
        }
        pipelines.forEach(Pipeline::close);
        workers.shutdownNow();
    }

    /** Sends a request that is harmless to repeat. */
    private <Q, A> A ask(Pipeline<Q, A> pipeline, Q request) {
        return retries.run(attempt(pipeline, request));
    }

    private static <Q, A> Retries.Attempt<A> attempt(Pipeline<Q, A> pipeline, Q request) {
        return until -> {
            Call<Q, A> call = new Call<>(request, until);
            pipeline.run(call);
            try {
                return call.await(until);
            } catch (IOException e) {
                call.withdraw();
                throw e;
            }
        };
    }

    /** Sends a write. It is repeated only when it is certain not to have been applied. */
    private Resp.Reply change(String... words) {
        byte[] request = Resp.request(words);
        return retries.run(until -> {
            Call<byte[], Resp.Reply> call = new Call<>(request, until);
            counters.run(call);
            try {
                return call.await(until);
            } catch (RefusalException e) {
                throw e;
            } catch (IOException | SnowflakedException e) {
                if (call.withdraw()) {
                    throw e;
                }
                throw new RefusalException("UNCERTAIN the write was sent but not answered, so it may have been applied", e);
            }
        });
    }

    private Pipeline<byte[], Resp.Reply> sequencePipeline(String name) {
        return sequences.get(Math.floorMod(name.hashCode(), SEQUENCE_CONNECTIONS));
    }

    private static String checked(String name) {
        byte[] encoded = name.getBytes(UTF_8);
        // The daemon closes the connection on an oversized request, which would fail other threads' calls.
        if (encoded.length > MAX_NAME_BYTES) {
            throw new IllegalArgumentException("a name is at most " + MAX_NAME_BYTES + " bytes, not " + encoded.length);
        }
        // Java encodes half a surrogate pair as a question mark, so two such names would be one counter.
        if (!new String(encoded, UTF_8).equals(name)) {
            throw new IllegalArgumentException("the name is not valid Unicode: " + name);
        }
        return name;
    }

    private DrawAhead newIdStock(Duration maxAge) {
        return maxAge.isZero() ? null : new DrawAhead(
            newPipeline(new CommandBatching()), count -> Resp.request("NEXTRUNS", Integer.toString(count)), maxAge.toNanos(), 0);
    }

    private <Q, A> Pipeline<Q, A> newPipeline(Batching<Q, A> batching) {
        Pipeline<Q, A> pipeline = new Pipeline<>(new Route(settings, System::nanoTime), batching, workers);
        pipelines.add(pipeline);
        return pipeline;
    }

    private static Thread newWorker(Runnable work) {
        Thread thread = new Thread(work, "snowflaked-client");
        thread.setDaemon(true);
        return thread;
    }
}
