package snowflaked.redis;

import io.lettuce.core.ClientOptions;
import java.time.Duration;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** The connection factory for RedisAtomicLong that docs/java.md recommends. */
final class CounterConnections {
    private CounterConnections() {
    }

    static LettuceConnectionFactory create(RedisConfiguration daemon) {
        LettuceClientConfiguration client = LettuceClientConfiguration.builder()
            .clientOptions(ClientOptions.builder().autoReconnect(false).build())
            .commandTimeout(Duration.ofSeconds(5))
            .build();
        LettuceConnectionFactory factory = new LettuceConnectionFactory(daemon, client);
        factory.setValidateConnection(true);
        factory.start();
        return factory;
    }
}
