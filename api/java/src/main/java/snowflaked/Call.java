package snowflaked;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.ProtocolException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;

/** One attempt at a request of type Q, with an answer of type A. */
final class Call<Q, A> {
    private enum State { QUEUED, SENT, NEVER_SENT }

    /** Under load the answer comes while other callers have their turn, and giving way costs far less than sleeping. */
    private static final int YIELDS_BEFORE_SLEEP = 4;

    private final Q request;
    private final Deadline deadline;
    private final AtomicReference<State> state = new AtomicReference<>(State.QUEUED);
    private final CompletableFuture<A> answer = new CompletableFuture<>();

    Call(Q request, Deadline deadline) {
        this.request = request;
        this.deadline = deadline;
    }

    Q request() {
        return request;
    }

    Deadline deadline() {
        return deadline;
    }

    /** Reports whether the request may be sent. If so, it can no longer be withdrawn. */
    boolean startSending() {
        return state.compareAndSet(State.QUEUED, State.SENT);
    }

    /** Keeps the request from being sent, and reports whether it is certain that the daemon never sees it. */
    boolean withdraw() {
        return state.compareAndExchange(State.QUEUED, State.NEVER_SENT) != State.SENT;
    }

    void succeed(A value) {
        answer.complete(value);
    }

    /** Does nothing to a call that has its answer. */
    void fail(Throwable failure) {
        if (failure instanceof Connection.NotSentException) {
            state.set(State.NEVER_SENT);
        }
        answer.completeExceptionally(failure);
    }

    boolean hasFailed() {
        return answer.isCompletedExceptionally();
    }

    /** Returns what the call failed with, or null. */
    Throwable failure() {
        return hasFailed() ? answer.handle((value, failure) -> failure).join() : null;
    }

    /** Waits for the answer. Each caller gets an exception of its own, with its own stack. */
    A await(Deadline until) throws IOException {
        for (int i = 0; i < YIELDS_BEFORE_SLEEP && !answer.isDone(); i++) {
            Thread.yield();
        }
        try {
            return answer.isDone() ? answer.get() : answer.get(until.nanosLeft(), TimeUnit.NANOSECONDS);
        } catch (TimeoutException e) {
            throw Deadline.passed();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new InterruptedIOException();
        } catch (ExecutionException e) {
            return rethrow(e.getCause());
        }
    }

    private A rethrow(Throwable failure) throws IOException {
        if (failure instanceof RefusalException) {
            throw new RefusalException(failure.getMessage(), null);
        }
        if (failure instanceof IOException broken && !(failure instanceof ProtocolException)) {
            throw broken;
        }
        throw new SnowflakedException(failure.getMessage(), failure);
    }
}
