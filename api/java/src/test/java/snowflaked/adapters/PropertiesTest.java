package snowflaked.adapters;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import snowflaked.Keys;
import snowflaked.Snowflaked;
import snowflaked.SnowflakedException;
import snowflaked.UnreachableException;
import snowflaked.spring.SnowflakedAutoConfiguration;
import snowflaked.testing.Certificate;
import snowflaked.testing.Daemon;
import snowflaked.testing.Server;

class PropertiesTest {
    @TempDir
    private Path directory;

    @ImportAutoConfiguration({SnowflakedAutoConfiguration.class, SslAutoConfiguration.class})
    static class Application {
    }

    private static ConfigurableApplicationContext run(Map<String, Object> variables, String... properties) {
        StandardEnvironment environment = new StandardEnvironment();
        String name = StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME;
        environment.getPropertySources().replace(name, new SystemEnvironmentPropertySource(name, variables));
        return new SpringApplicationBuilder(Application.class).environment(environment)
            .properties("snowflaked.user=app", "snowflaked.password=secret", "snowflaked.patience=60s")
            .properties(properties).run();
    }

    private static long increment(Map<String, Object> variables, String... properties) {
        try (var context = run(variables, properties)) {
            return context.getBean(Snowflaked.class).increment("n");
        }
    }

    @Test
    void reachTheDaemonOverTls() throws Exception {
        int port = Server.freePort();
        Certificate certificate = Certificate.createIn(directory);
        Daemon daemon = Daemon.startWithUsers(directory, port, "user app on >secret ~* +incr\n", certificate.daemonFlags());
        try (daemon) {
            String address = "snowflaked.address=127.0.0.1:" + port;
            String bundle = "spring.ssl.bundle.pem.ids.truststore.certificate=file:" + certificate.file();
            assertEquals(1, increment(Map.of(), address, "snowflaked.ssl-bundle=ids", bundle));
            var untrusted = assertThrows(SnowflakedException.class, () -> increment(Map.of(), address, "snowflaked.tls=true"));
            assertTrue(untrusted.getMessage().contains("trust the authority"), untrusted.getMessage());
        }
    }

    @Test
    void anAddressOrAFallbackServesThoughTheSocketVariableIsSet() throws Exception {
        int port = Server.freePort();
        Daemon daemon = Daemon.startWithUsers(directory, port, "user app on >secret ~* +incr\n");
        try (daemon) {
            String absent = directory.resolve("absent").toString();
            assertEquals(1, increment(Map.of("SNOWFLAKED_SOCKET", absent), "snowflaked.address=127.0.0.1:" + port));
            String list = " 127.0.0.1:" + port + ",";
            assertEquals(2, increment(Map.of("SNOWFLAKED_SOCKET", absent, "SNOWFLAKED_FALLBACK_ADDRESSES", list)));
        }
    }

    @Test
    void theMaximumAgesReachTheClient() throws Exception {
        Daemon daemon = Daemon.startWithUsers(directory, Server.freePort(), "user app on >secret ~* +@all\n");
        try (daemon; var other = daemon.client().login("app", "secret").build();
             var context = run(Map.of(), "snowflaked.socket=" + daemon.socket(),
                 "snowflaked.max-age=0", "snowflaked.sequence-max-age=1h")) {
            Snowflaked client = context.getBean(Snowflaked.class);
            for (int i = 0; i < 100; i++) {
                assertTrue(other.nextId() < Keys.next(client));
            }
            client.nextSequence("s", 1000);
            assertTrue(other.nextSequence("s") > client.nextSequence("s"));
        }
    }

    @Test
    void theFakeServesOnlyWhenAskedFor() {
        String absent = "snowflaked.socket=" + directory.resolve("absent");
        assertEquals(1, increment(Map.of(), absent, "snowflaked.fake=true"));
        assertThrows(UnreachableException.class, () -> increment(Map.of(), absent, "snowflaked.patience=50ms"));
    }
}
