package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import javax.net.ssl.SSLContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import snowflaked.testing.Certificate;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;
import snowflaked.testing.Server;

/** Logins, TCP and TLS against the real daemon. */
class TcpTest {
    private static final String USERS = "user orders on >pässword ~orders:* +nextruns +incr +nextseq\n";

    @TempDir
    private Path directory;
    private Certificate certificate;
    private Daemon daemon;
    private int port;

    private SnowflakedBuilder start(boolean tls) throws Exception {
        port = Server.freePort();
        certificate = Certificate.createIn(directory);
        daemon = Daemon.startWithUsers(directory, port, USERS, tls ? certificate.daemonFlags() : new String[0]);
        SnowflakedBuilder builder = Snowflaked.builder().address("127.0.0.1:" + port).login("orders", "pässword");
        return (tls ? builder.tls(certificate.trust()) : builder).patience(Daemon.PATIENCE);
    }

    @AfterEach
    void stop() {
        daemon.close();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void ridesOutARestartWithNoWriteInDoubt(boolean tls) throws Exception {
        try (var client = start(tls).build()) {
            assertEquals(1, client.increment("orders:n"));
            Load.through(daemon::restart, client::nextId);
            assertEquals(2, client.increment("orders:n"));
            daemon.crashAndRestart();
            assertEquals(3, client.increment("orders:n"));
            assertEquals(Snowflaked.MAX_BATCH, client.nextSequence("orders:s", Snowflaked.MAX_BATCH).length);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aHungDaemonIsAnError(boolean tls) throws Exception {
        try (var client = start(tls).patience(Duration.ofSeconds(2)).build()) {
            connectEventually(client);
            daemon.hang();
            assertTimeoutPreemptively(Duration.ofSeconds(30), () -> {
                assertThrows(UnreachableException.class, client::nextId);
                // This one never gets past its login.
                assertFalse(assertThrows(UnreachableException.class, () -> client.increment("orders:n")).mayHaveBeenApplied());
            });
        }
    }

    /** A busy machine can take longer than a short patience over the first handshake. */
    private static void connectEventually(Snowflaked client) {
        for (int left = 30; true; left--) {
            try {
                client.nextId();
                return;
            } catch (UnreachableException e) {
                assertTrue(left > 0, e.getMessage());
            }
        }
    }

    private static void assertRefused(String code, SnowflakedBuilder builder, String name) {
        try (var client = builder.build()) {
            assertEquals(code, assertThrows(RefusalException.class, () -> client.increment(name)).code());
        }
    }

    @Test
    void obeysTheUsersFile() throws Exception {
        SnowflakedBuilder tcp = start(false);
        assertRefused("NOPERM", tcp, "invoices:n");
        assertRefused("WRONGPASS", tcp.login("orders", "wrong"), "orders:n");
        assertRefused("NOAUTH", Snowflaked.builder().address("127.0.0.1:" + port), "orders:n");
        assertRefused("NOAUTH", daemon.client(), "orders:n");
        try (var client = daemon.client().login("orders", "pässword").build()) {
            assertEquals(1, client.increment("orders:n"));
        }
    }

    @Test
    void givesUpAtOnceOnACertificateThatIsUntrustedOrForAnotherName() throws Exception {
        SnowflakedBuilder builder = start(true).patience(Duration.ofHours(1));
        try (var untrusting = builder.tls(SSLContext.getDefault()).build();
             var misnamed = builder.tls(certificate.trust()).address("localhost:" + port).build()) {
            for (Snowflaked client : List.of(untrusting, misnamed)) {
                assertTrue(assertThrows(UnreachableException.class, client::nextId).getMessage().contains("trust the authority"));
            }
        }
    }
}
