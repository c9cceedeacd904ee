package snowflaked;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * One connection, with one round trip under way at a time. Calls that arrive meanwhile share the next one.
 * A call never joins a request that has been sent, so its answer is always made after it began.
 */
final class Pipeline<Q, A> {
    private final Route route;
    private final Batching<Q, A> batching;
    private final Executor workers;
    private final Queue<Call<Q, A>> waiting = new ConcurrentLinkedQueue<>();
    /** The thread that sets this is the only one to use the connection and to take calls from the queue. */
    private final AtomicBoolean busy = new AtomicBoolean();
    private volatile Connection connection;
    private volatile boolean closed;

    Pipeline(Route route, Batching<Q, A> batching, Executor workers) {
        this.route = route;
        this.batching = batching;
        this.workers = workers;
    }

    /** Starts a call that this thread is about to wait for. A lone caller makes the trip itself, saving two thread switches. */
    void run(Call<Q, A> call) {
        if (!tryAcquire()) {
            enqueue(call);
            return;
        }
        try {
            disconnectIfStale();
            if (connection != null) {
                exchange(List.of(call));
            } else {
                // Looking a name up cannot be given a timeout, so only workers connect.
                waiting.add(call);
            }
        } finally {
            busy.set(false);
            startWorkerIfNeeded();
        }
    }

    /** Starts a call without waiting. Calls that are started in this way are answered in order. */
    void enqueue(Call<Q, A> call) {
        waiting.add(call);
        startWorkerIfNeeded();
    }

    void close() {
        closed = true;
        Connection open = connection;
        if (open != null) {
            open.close();
        }
    }

    private boolean tryAcquire() {
        return !busy.get() && busy.compareAndSet(false, true);
    }

    private void startWorkerIfNeeded() {
        if (waiting.isEmpty() || !tryAcquire()) {
            return;
        }
        try {
            workers.execute(this::serveWaiting);
        } catch (RejectedExecutionException e) {
            serveWaiting(); // The client is closed, so this only fails the calls.
        } catch (OutOfMemoryError e) {
            busy.set(false); // No thread could be made. A later call tries again.
            throw e;
        }
    }

    private void serveWaiting() {
        do {
            try {
                while (!waiting.isEmpty()) {
                    disconnectIfStale();
                    exchange(takeBatch());
                }
            } finally {
                busy.set(false);
            }
        } while (!waiting.isEmpty() && tryAcquire());
    }

    private List<Call<Q, A>> takeBatch() {
        List<Call<Q, A>> calls = new ArrayList<>();
        double used = 0;
        for (Call<Q, A> next = waiting.peek(); next != null; next = waiting.peek()) {
            used += batching.share(next.request());
            if (used > 1 && !calls.isEmpty()) {
                break;
            }
            calls.add(waiting.remove());
        }
        return calls;
    }

    private void exchange(List<Call<Q, A>> calls) {
        Deadline until = calls.get(0).deadline();
        for (Call<Q, A> call : calls) {
            until = until.orLater(call.deadline());
        }
        try {
            Connection open = connect(until);
            List<Call<Q, A>> wanted = new ArrayList<>(calls.size());
            for (Call<Q, A> call : calls) {
                if (call.startSending()) {
                    wanted.add(call);
                }
            }
            if (!wanted.isEmpty()) {
                open.send(batching.encode(wanted), until);
                batching.answer(wanted, open, until);
            }
        } catch (IOException | RuntimeException | Error e) {
            // Whatever went wrong, a reply left unread must never be taken for the answer to a later call.
            disconnect();
            calls.forEach(call -> call.fail(e));
        }
        for (Call<Q, A> call : calls) {
            if (isDaemonsFault(call.failure())) {
                route.moveOn();
                break;
            }
        }
    }

    /** Reports whether another daemon might do better with later calls. Whether a call is repeated is up to its caller. */
    private static boolean isDaemonsFault(Throwable failure) {
        if (failure instanceof RefusalException refusal) {
            return refusal.mayPass() || refusal.mayHaveBeenApplied();
        }
        return failure instanceof IOException broken && UnreachableException.mayPass(broken)
            && !Thread.currentThread().isInterrupted();
    }

    private void disconnectIfStale() {
        Connection open = connection;
        if (open != null && (route.hasMoved() || open.isStale())) {
            disconnect();
        }
    }

    private Connection connect(Deadline until) throws IOException {
        Connection open = connection;
        if (open == null && !closed) {
            open = route.connect(until);
            connection = open;
        }
        if (closed) {
            throw new IOException("the client is closed");
        }
        return open;
    }

    private void disconnect() {
        Connection open = connection;
        connection = null;
        if (open != null) {
            open.close();
        }
    }
}
