package snowflaked;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLongArray;

/**
 * Keeps a stock of IDs that are no older than a maximum age. Blocks are used in the order in which they were drawn,
 * so the IDs increase. Only calls start refills, so an idle client costs nothing.
 */
final class DrawAhead {
    /** What {@link #poll} returns when it has no ID. IDs are never negative. */
    static final long NONE = -1;

    /** With two, the daemon has the next request in hand while callers use up a block. */
    private static final int REFILLS_AHEAD = 2;
    /** A block is sized to last this part of the maximum age, so that it is still fresh when its turn comes. */
    private static final double BLOCK_LIFE = 1.0 / 6;
    /** One burst says little about demand, and IDs that are drawn and not used are capacity lost to the host. */
    private static final int MAX_GROWTH = 4;

    /** {@code askedAt} is read before the request leaves, so an age is never understated. */
    private record Refill(Call<Integer, long[]> call, long askedAt) { }

    /** The count of IDs taken is in the middle of an array, so that it shares no cache line with what callers only read. */
    private record Block(long[] ids, long askedAt, long openedAt, AtomicLongArray padded) {
        private static final int MIDDLE = 16;

        Block(long[] ids, long askedAt) {
            this(ids, askedAt, System.nanoTime(), new AtomicLongArray(2 * MIDDLE));
        }

        long take() {
            long index = padded.getAndIncrement(MIDDLE);
            return index < ids.length ? ids[(int) index] : NONE;
        }

        long used() {
            return Math.min(padded.get(MIDDLE), ids.length);
        }
    }

    private final Pipeline<Integer, long[]> pipeline;
    private final long maxAgeNanos;
    private final List<Refill> refills = new ArrayList<>();
    private final AtomicInteger waiters = new AtomicInteger();
    private volatile Block current = new Block(new long[0], System.nanoTime());

    DrawAhead(Pipeline<Integer, long[]> pipeline, long maxAgeNanos) {
        this.pipeline = pipeline;
        this.maxAgeNanos = maxAgeNanos;
    }

    /** Returns an ID from the stock for a call that began at the given time, or {@link #NONE}. */
    long poll(long began) {
        return takeFrom(current, began);
    }

    /** Like {@link #poll}, but waits for a refill if it has to. */
    long take(long began, Deadline until) throws IOException {
        waiters.incrementAndGet();
        try {
            while (true) {
                Block block = current;
                long id = takeFrom(block, began);
                if (id != NONE) {
                    return id;
                }
                Refill refill = refillAfter(block, began, until);
                if (refill != null) {
                    open(refill, refill.call().await(until), until);
                }
            }
        } finally {
            waiters.decrementAndGet();
        }
    }

    private long takeFrom(Block block, long began) {
        return isTooOld(block.askedAt(), began) ? NONE : block.take();
    }

    private boolean isTooOld(long askedAt, long began) {
        return began - askedAt > maxAgeNanos;
    }

    /** Returns the refill that follows a spent block, or null if another caller has opened it. */
    private synchronized Refill refillAfter(Block spent, long began, Deadline until) {
        if (current != spent) {
            return null;
        }
        refills.removeIf(refill -> refill.call().hasFailed());
        // One that is too old for this caller stays, since earlier callers may be waiting for it.
        for (Refill refill : refills) {
            if (!isTooOld(refill.askedAt(), began)) {
                return refill;
            }
        }
        request(Math.max(demand(), Math.min(waiters.get(), Snowflaked.MAX_BATCH)), until);
        return refills.get(refills.size() - 1);
    }

    private synchronized void open(Refill refill, long[] ids, Deadline until) {
        int position = refills.indexOf(refill);
        if (position < 0) {
            return; // Another caller has opened it, or one with higher IDs.
        }
        refills.subList(0, position + 1).clear();
        int demand = demand();
        current = new Block(ids, refill.askedAt());
        while (demand > 0 && refills.size() < REFILLS_AHEAD) {
            request(demand, until);
        }
    }

    /** Returns how many IDs callers would use in a block's life, at the rate at which they used the current block. */
    private int demand() {
        long used = current.used();
        double rate = (double) used / Math.max(System.nanoTime() - current.openedAt(), 1);
        long limit = Math.min(used * MAX_GROWTH, Snowflaked.MAX_BATCH);
        return (int) Math.min(rate * maxAgeNanos * BLOCK_LIFE, limit);
    }

    private void request(int count, Deadline until) {
        Refill refill = new Refill(new Call<>(count, until), System.nanoTime());
        refills.add(refill);
        pipeline.enqueue(refill.call());
    }
}
