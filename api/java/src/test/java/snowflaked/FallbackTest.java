package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import snowflaked.testing.Certificate;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;
import snowflaked.testing.Server;

class FallbackTest {
    private static final String USERS = "user app on >secret ~* +@all\n";

    @TempDir
    private Path directory;

    private Daemon start(int slot, int port, String... flags) throws Exception {
        String[] all = Stream.concat(Stream.of(Daemon.slotFlags(slot)), Stream.of(flags)).toArray(String[]::new);
        return Daemon.startWithUsers(Files.createDirectory(directory.resolve("" + slot)), port, USERS, all);
    }

    private static Snowflaked over(ScriptedDaemon first, Endpoint... fallbacks) {
        return first.client().build(first.endpoint(), List.of(fallbacks));
    }

    @Test
    void aNeighbourServesWhileTheDaemonIsHungOrGone() throws Exception {
        Certificate certificate = Certificate.createIn(directory);
        int port = Server.freePort();
        Daemon neighbour = start(2, port, certificate.daemonFlags());
        try (neighbour; Daemon local = start(1, Server.freePort())) {
            // The certificate is not for the first fallback's name.
            SnowflakedBuilder builder = local.client().login("app", "secret").tls(certificate.trust())
                .fallbackAddresses("localhost:" + port, "127.0.0.1:" + port);
            try (var client = builder.build(); var impatient = builder.patience(Duration.ofSeconds(8)).build()) {
                local.hang();
                assertEquals(2, Daemon.slotOf(impatient.nextId()));
                local.resume();
                List<Long> ids = Load.through(local::close, client::nextId);
                assertEquals(Set.of(1L, 2L), ids.stream().map(Daemon::slotOf).collect(Collectors.toSet()));
                assertEquals(2, Daemon.slotOf(Keys.next(client)));
                assertEquals(1, client.increment("n"));
            }
        }
    }

    @Test
    void aLongRefusalMovesOnlyTheCallsThatAreRefused() throws IOException {
        ScriptedDaemon.Script noIds = (index, request) -> request.startsWith("INCR") ? ":1" : "-CLOCKBEHIND no; retry in 1h";
        try (var first = new ScriptedDaemon(directory, noIds);
             var second = new ScriptedDaemon(directory, noIds);
             var third = new ScriptedDaemon(directory, (index, request) -> ScriptedDaemon.run(7, request));
             var client = over(first, second.endpoint(), third.endpoint());
             var stuck = over(first, second.endpoint())) {
            assertEquals(7, client.nextId());
            assertEquals(1, client.increment("a"));
            assertEquals(List.of("NEXTRUNS 1", "INCR a"), first.requests());
            assertEquals("CLOCKBEHIND", assertThrows(RefusalException.class, stuck::nextId).code());
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {ScriptedDaemon.HANG_UP, "-UNCERTAIN maybe", "-FROZEN no"})
    void aWriteThatMayHaveAppliedGoesNowhereElse(String reply) throws IOException {
        try (var first = new ScriptedDaemon(directory, (index, request) -> reply);
             var second = new ScriptedDaemon(directory, (index, request) -> ":7");
             var client = over(first, second.endpoint())) {
            assertThrows(RefusalException.class, () -> client.increment("a"));
            assertEquals(List.of("INCR a"), first.requests());
            assertEquals(List.of(), second.requests());
        }
    }

    @Test
    void theRouteReturnsToTheFirstDaemonAndRemembersTheFallbackThatWorked() throws IOException {
        AtomicLong now = new AtomicLong();
        Connection working = new FakeDaemon().connect(null);
        Endpoint dead = until -> {
            throw new IOException("dead");
        };
        Route route = new Route(
            new Settings(new FakeDaemon(), List.of(dead, until -> working), Daemon.PATIENCE, null, null, null), now::get);
        route.moveOn();
        assertThrows(IOException.class, () -> route.connect(null));
        route.moveOn();
        assertEquals(working, route.connect(null));
        assertFalse(route.hasMoved());
        now.addAndGet(Route.RETURN_NANOS);
        assertTrue(route.hasMoved());
        assertTrue(route.connect(null) != working);
        route.moveOn();
        assertEquals(working, route.connect(null));
    }
}
