package snowflaked;

import java.util.concurrent.atomic.AtomicLongArray;

/** The numbers of one reply, from which any number of threads take. */
final class Block {
    /** Stands for no number. IDs and sequence numbers are never negative. */
    static final long NONE = -1;

    /** The count is in the middle of an array, so that it shares no cache line with what callers only read. */
    private static final int MIDDLE = 16;

    private final AtomicLongArray taken = new AtomicLongArray(2 * MIDDLE);
    private final Runs runs;
    private final long first;
    private final int consecutive;
    private final long askedAt;
    private final long openedAt = System.nanoTime();
    private volatile boolean young;

    /** {@code askedAt} is read before the request leaves, so an age is never understated. */
    Block(Runs runs, long askedAt, long youthNanos) {
        this.runs = runs;
        this.consecutive = runs.consecutive();
        this.first = consecutive > 0 ? runs.get(0) : NONE;
        this.askedAt = askedAt;
        this.young = openedAt - askedAt < youthNanos;
    }

    /** Returns the next number, or {@link #NONE}. */
    long take() {
        long index = taken.getAndIncrement(MIDDLE);
        if (index < consecutive) {
            return first + index;
        }
        return index < runs.size() ? runs.get((int) index) : NONE;
    }

    long used() {
        return Math.min(taken.get(MIDDLE), runs.size());
    }

    long askedAt() {
        return askedAt;
    }

    long openedAt() {
        return openedAt;
    }

    /** Reports whether the block is far enough from its maximum age to be used without a look at the clock. */
    boolean isYoung() {
        return young;
    }

    void endYouth() {
        young = false;
    }
}
