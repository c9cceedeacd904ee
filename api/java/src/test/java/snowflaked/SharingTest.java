package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What happens to calls that queue behind a round trip, which the daemon here holds until the test lets it go. */
class SharingTest {
    private final Semaphore arrived = new Semaphore(0);
    private final CountDownLatch released = new CountDownLatch(1);
    private ScriptedDaemon daemon;
    private Snowflaked client;

    private record Caller(Thread thread, FutureTask<Long> result) {
        SnowflakedException failure() {
            return (SnowflakedException) assertThrows(ExecutionException.class, result::get).getCause();
        }
    }

    @BeforeEach
    void start(@TempDir Path directory) throws IOException {
        daemon = new ScriptedDaemon(directory, (index, request) -> {
            if (index == 0) {
                arrived.release();
                released.await();
            }
            if (request.startsWith("NEXTRUNS")) {
                return ScriptedDaemon.run(100L * index, request);
            }
            return request.endsWith("refused") ? "-ERR no" : ":" + index;
        });
        client = daemon.client().build();
    }

    @AfterEach
    void stop() {
        client.close();
        daemon.close();
    }

    private Caller held(Callable<Long> call) throws InterruptedException {
        Caller caller = queued(call);
        arrived.acquire();
        return caller;
    }

    private static Caller queued(Callable<Long> call) throws InterruptedException {
        FutureTask<Long> result = new FutureTask<>(call);
        Thread thread = new Thread(result);
        thread.start();
        while (thread.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(1);
        }
        return new Caller(thread, result);
    }

    @Test
    void waitingCallsShareTheNextRequest() throws Exception {
        List<Caller> callers = new ArrayList<>(List.of(held(client::nextId)));
        for (int i = 0; i < 10; i++) {
            callers.add(queued(client::nextId));
        }
        released.countDown();
        for (int i = 1; i <= 10; i++) {
            assertEquals(99 + i, callers.get(i).result().get());
        }
        assertEquals(List.of("NEXTRUNS 1", "NEXTRUNS 10"), daemon.requests());
    }

    @Test
    void aRefusalReachesOnlyItsOwnCaller() throws Exception {
        held(() -> client.increment("first"));
        Caller refused = queued(() -> client.increment("refused"));
        Caller last = queued(() -> client.increment("last"));
        released.countDown();
        assertEquals("ERR no", refused.failure().getMessage());
        assertEquals(2, last.result().get());
    }

    @Test
    void aWriteThatIsGivenUpInTheQueueIsNeverSent() throws Exception {
        Caller first = held(() -> client.increment("first"));
        Caller interrupted = queued(() -> client.increment("interrupted"));
        interrupted.thread().interrupt();
        assertFalse(interrupted.failure().mayHaveBeenApplied());
        released.countDown();
        assertEquals(0, first.result().get());
        client.increment("last");
        assertEquals(List.of("INCR first", "INCR last"), daemon.requests());
    }

    @Test
    void anInterruptedWriteIsUncertainAndLeavesTheOthersAlone() throws Exception {
        Caller first = held(() -> client.increment("first"));
        Caller second = queued(() -> client.increment("second"));
        first.thread().interrupt();
        assertTrue(first.failure().mayHaveBeenApplied());
        released.countDown();
        assertEquals(1, second.result().get());
    }

    @Test
    void aWaitingCounterHoldsUpNoIdOrSequence() throws Exception {
        held(() -> client.increment("first"));
        assertEquals(100, client.nextId());
        assertEquals(2, client.nextSequence("first"));
    }

    @Test
    void closingEndsCallsInProgress() throws Exception {
        Caller sent = held(() -> client.increment("first"));
        Caller unsent = queued(() -> client.increment("second"));
        client.close();
        assertTrue(sent.failure().mayHaveBeenApplied());
        assertEquals("the snowflaked client is closed", unsent.failure().getMessage());
        assertEquals("the snowflaked client is closed", assertThrows(SnowflakedException.class, client::nextId).getMessage());
    }
}
