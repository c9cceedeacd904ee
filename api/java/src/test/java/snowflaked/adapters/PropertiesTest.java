package snowflaked.adapters;

import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.ssl.SslAutoConfiguration;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import snowflaked.Snowflaked;
import snowflaked.SnowflakedException;
import snowflaked.spring.SnowflakedAutoConfiguration;
import snowflaked.testing.Certificate;
import snowflaked.testing.Daemon;
import snowflaked.testing.Server;

class PropertiesTest {
    @ImportAutoConfiguration({SnowflakedAutoConfiguration.class, SslAutoConfiguration.class})
    static class Application {
    }

    private static long increment(int port, String... tls) {
        var application = new SpringApplicationBuilder(Application.class).properties(tls).properties(
            "snowflaked.address=127.0.0.1:" + port, "snowflaked.user=app", "snowflaked.password=secret",
            "snowflaked.patience=60s");
        try (ConfigurableApplicationContext context = application.run()) {
            return context.getBean(Snowflaked.class).increment("n");
        }
    }

    @Test
    void reachTheDaemonOverTls(@TempDir Path directory) throws Exception {
        int port = Server.freePort();
        Certificate certificate = Certificate.createIn(directory);
        Daemon daemon = Daemon.startWithUsers(directory, port, "user app on >secret ~* +incr\n", certificate.daemonFlags());
        try (daemon) {
            String bundle = "spring.ssl.bundle.pem.ids.truststore.certificate=file:" + certificate.file();
            assertEquals(1, increment(port, "snowflaked.ssl-bundle=ids", bundle));
            SnowflakedException untrusted = assertThrows(SnowflakedException.class, () -> increment(port, "snowflaked.tls=true"));
            assertTrue(untrusted.getMessage().contains("trust the authority"), untrusted.getMessage());
        }
    }
}
