package snowflaked;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;

/**
 * Draws IDs, counters and sequences from a snowflaked daemon.
 *
 * <p>One client serves any number of threads. It connects on first use, and rides out a restart of the daemon or
 * a brief refusal for as long as its patience lasts. A call that fails throws {@link SnowflakedException}.
 * A write to a counter is never sent twice: if its answer is lost, it fails with the code {@code UNCERTAIN}.
 */
public final class Snowflaked implements AutoCloseable {
    /** The most IDs or sequence numbers that one request can ask for. */
    public static final int MAX_BATCH = 100_000;

    /** A larger draw waits for the clock's ticks, and must not delay single IDs. */
    private static final int MAX_SMALL_DRAW = 256;
    private static final int MAX_NAME_BYTES = 512;
    /** A sequence that waits for etcd delays those on the same connection, so they are spread over several. */
    private static final int SEQUENCE_CONNECTIONS = 16;

    private final ExecutorService workers = Executors.newCachedThreadPool(Snowflaked::newWorker);
    private final List<Pipeline<?, ?>> pipelines = new ArrayList<>();
    private final Endpoint endpoint;
    private final Retries retries;
    private final Pipeline<Integer, long[]> smallDraws;
    private final Pipeline<Integer, long[]> largeDraws;
    private final Pipeline<byte[], Resp.Reply> counters;
    private final Pipeline<byte[], Resp.Reply> floors;
    private final List<Pipeline<byte[], Resp.Reply>> sequences;
    private final DrawAhead stock;

    Snowflaked(Endpoint endpoint, Retries retries, long maxAgeNanos) {
        this.endpoint = endpoint;
        this.retries = retries;
        smallDraws = newPipeline(new IdBatching());
        largeDraws = newPipeline(new IdBatching());
        counters = newPipeline(new CommandBatching());
        floors = newPipeline(new CommandBatching());
        sequences = Stream.generate(() -> newPipeline(new CommandBatching())).limit(SEQUENCE_CONNECTIONS).toList();
        stock = maxAgeNanos > 0 ? new DrawAhead(largeDraws, maxAgeNanos) : null;
    }

    /** Returns a client with the default settings, for the daemon on this host. */
    public static Snowflaked create() {
        return builder().build();
    }

    /** Starts a client with other settings. */
    public static SnowflakedBuilder builder() {
        return new SnowflakedBuilder();
    }

    /** Returns a new ID. Without a maximum age, it was drawn after the call began. */
    public long nextId() {
        if (stock == null) {
            return ask(smallDraws, 1)[0];
        }
        retries.checkOpen();
        long began = System.nanoTime();
        long id = stock.poll(began);
        return id != DrawAhead.NONE ? id : retries.run(until -> stock.take(began, until));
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
        return ask(sequencePipeline(name), Resp.request("NEXTSEQ", checked(name))).number();
    }

    /** Returns from 1 to {@link #MAX_BATCH} numbers of a sequence. They increase, but may have gaps. */
    public long[] nextSequence(String name, int count) {
        Resp.Reply reply = ask(sequencePipeline(name), Resp.request("NEXTSEQ", checked(name), Integer.toString(count)));
        return reply.items().stream().mapToLong(Resp.Reply::number).toArray();
    }

    /** Makes a sequence give only numbers above the floor from now on. */
    public void setSequenceFloor(String name, long floor) {
        ask(floors, Resp.request("SEQFLOOR", checked(name), Long.toString(floor)));
    }

    /** Closes the connections, and makes calls in progress and later calls fail. */
    @Override
    public void close() {
        retries.close();
        pipelines.forEach(Pipeline::close);
        workers.shutdownNow();
    }

    /** Sends a request that is harmless to repeat. */
    private <Q, A> A ask(Pipeline<Q, A> pipeline, Q request) {
        return retries.run(until -> {
            Call<Q, A> call = new Call<>(request, until);
            pipeline.run(call);
            try {
                return call.await(until);
            } catch (IOException e) {
                call.withdraw();
                throw e;
            }
        });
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

    private <Q, A> Pipeline<Q, A> newPipeline(Batching<Q, A> batching) {
        Pipeline<Q, A> pipeline = new Pipeline<>(endpoint, batching, workers);
        pipelines.add(pipeline);
        return pipeline;
    }

    private static Thread newWorker(Runnable work) {
        Thread thread = new Thread(work, "snowflaked-client");
        thread.setDaemon(true);
        return thread;
    }
}
