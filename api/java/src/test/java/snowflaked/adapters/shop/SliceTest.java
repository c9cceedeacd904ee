package snowflaked.adapters.shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.mockito.Mockito.when;

import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
import org.springframework.test.context.bean.override.mockito.MockitoBean;
import snowflaked.Snowflaked;
import snowflaked.testing.Daemon;
import snowflaked.testing.Postgres;

/** The annotation is there for Spring Boot 3 and for 4. The JVM passes over the one that is not on the class path. */
@org.springframework.boot.test.autoconfigure.orm.jpa.DataJpaTest(showSql = false)
@org.springframework.boot.data.jpa.test.autoconfigure.DataJpaTest(showSql = false)
class SliceTest {
    private static Daemon daemon;

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startInSlot(directory, Daemon.SLOT);
        Postgres.recreate("orders", "id bigint PRIMARY KEY");
    }

    @AfterAll
    static void stop() {
        daemon.close();
    }

    @DynamicPropertySource
    static void settings(DynamicPropertyRegistry properties) {
        properties.add("spring.datasource.url", () -> Postgres.URL);
        properties.add("snowflaked.socket", () -> daemon.socket().toString());
        properties.add("snowflaked.patience", Daemon.PATIENCE::toString);
    }

    @Test
    void usesTheApplicationsSettings(@Autowired JpaOrders orders) {
        Daemon.assertFromSlot(orders.saveAndFlush(new JpaOrder()).getId());
    }

    @Nested
    class WithAMock {
        @MockitoBean
        private Snowflaked client;

        @Test
        void usesTheMock(@Autowired JpaOrders orders) {
            when(client.nextId()).thenReturn(42L);
            assertEquals(42, orders.saveAndFlush(new JpaOrder()).getId());
        }
    }
}
