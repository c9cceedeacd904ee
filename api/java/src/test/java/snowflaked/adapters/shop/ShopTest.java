package snowflaked.adapters.shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.persistence.EntityManagerFactory;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.data.annotation.Id;
import org.springframework.data.jdbc.core.JdbcAggregateTemplate;
import org.springframework.data.relational.core.mapping.MappedCollection;
import org.springframework.data.relational.core.mapping.Table;
import snowflaked.hibernate.SnowflakeId;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;
import snowflaked.testing.Postgres;
import snowflaked.testing.Server;

/** A whole Spring Boot application, on the real daemon and PostgreSQL. */
class ShopTest {
    private static final HttpClient HTTP = HttpClient.newHttpClient();
    private static Daemon daemon;
    private static ConfigurableApplicationContext shop;

    @Table("orders")
    static class JdbcOrder {
        @Id
        @SnowflakeId
        private Long id;
    }

    @Table("carts")
    record Cart(
        @Id @SnowflakeId long id, @SnowflakeId String code,
        @MappedCollection(idColumn = "cart") Set<Line> lines,
        @MappedCollection(idColumn = "cart", keyColumn = "name") Map<String, Note> notes) { }

    @Table("lines")
    record Line(@Id @SnowflakeId Long id, int amount) { }

    @Table("notes")
    record Note(@Id @SnowflakeId Long id) { }

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startInSlot(directory, Daemon.SLOT);
        shop = run(daemon.springArguments());
    }

    @AfterAll
    static void stop() {
        shop.close();
        daemon.close();
    }

    @BeforeEach
    void createTable() {
        Postgres.recreate("orders", "id bigint PRIMARY KEY");
    }

    private static ConfigurableApplicationContext run(String... arguments) {
        return new SpringApplicationBuilder(Shop.class).properties(
            "spring.datasource.url=" + Postgres.URL, "server.address=127.0.0.1", "server.port=0",
            "management.endpoint.health.show-details=always", "management.health.redis.enabled=false")
            .profiles("web").run(arguments);
    }

    private static HttpResponse<String> send(ConfigurableApplicationContext to, String path, String body) throws Exception {
        String port = to.getEnvironment().getProperty("local.server.port");
        var request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path));
        if (body != null) {
            request.header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(body));
        }
        return HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
    }

    @Test
    void hibernateMybatisPlusAndDataJdbcInsertThroughARestart() throws Exception {
        EntityManagerFactory factory = shop.getBean(EntityManagerFactory.class);
        MybatisOrders mybatis = shop.getBean(MybatisOrders.class);
        JdbcAggregateTemplate jdbc = shop.getBean(JdbcAggregateTemplate.class);
        List<Long> last = Load.through(daemon::restart, () -> {
            JpaOrder.insert(factory);
            mybatis.insertNew();
            return jdbc.save(new JdbcOrder()).id;
        });
        List<Long> stored = Postgres.numbers("SELECT id FROM orders");
        assertEquals(3 * last.size(), stored.size());
        assertTrue(Set.copyOf(stored).containsAll(last));
        stored.forEach(Daemon::assertFromSlot);
    }

    @Test
    void dataJdbcFillsRecordsAndTheirChildrenAndKeepsWhatIsSet() {
        Postgres.recreate("carts", "id bigint PRIMARY KEY, code text");
        Postgres.recreate("lines", "id bigint PRIMARY KEY, amount int, cart bigint");
        Postgres.recreate("notes", "id bigint PRIMARY KEY, name text, cart bigint");
        JdbcAggregateTemplate jdbc = shop.getBean(JdbcAggregateTemplate.class);
        Set<Line> lines = Set.of(new Line(null, 1), new Line(null, 2), new Line(7L, 3));
        Cart cart = jdbc.save(new Cart(0, null, lines, Map.of("gift", new Note(null))));
        assertEquals(cart, jdbc.findById(cart.id(), Cart.class));
        assertEquals(cart, jdbc.save(cart));
        assertTrue(cart.lines().contains(new Line(7L, 3)));
        List<Long> drawn = Postgres.numbers("""
            SELECT id FROM carts UNION SELECT code::bigint FROM carts
            UNION SELECT id FROM lines WHERE id <> 7 UNION SELECT id FROM notes""");
        assertEquals(5, drawn.size());
        drawn.forEach(Daemon::assertFromSlot);
    }

    @Test
    void jsonHasTheIdAsAStringAndTakesEitherForm() throws Exception {
        String created = send(shop, "/orders", "{}").body();
        long id = Postgres.numbers("SELECT id FROM orders").get(0);
        assertEquals("{\"id\":\"" + id + "\"}", created);
        assertEquals(created, send(shop, "/orders", created).body());
        assertEquals(created, send(shop, "/orders", "{\"id\":" + id + "}").body());
        assertEquals(List.of(id), Postgres.numbers("SELECT id FROM orders"));
        assertEquals("{\"plain\":\"1\",\"text\":\"2\",\"other\":3}", send(shop, "/formats", "").body());
    }

    @Test
    void aRepositoryKeepsAnIdThatIsSet() {
        assertEquals(42, shop.getBean(JpaOrders.class).save(JpaOrder.withId(42L)).getId());
        assertEquals(List.of(42L), Postgres.numbers("SELECT id FROM orders"));
    }

    @Test
    void healthFollowsTheDaemonAndAPropertyBringsJsonNumbersBack(@TempDir Path directory) throws Exception {
        assertTrue(send(shop, "/actuator/health", null).body().contains("\"snowflaked\":{\"status\":\"UP\""));
        Daemon counting = Daemon.startWithUsers(directory, Server.freePort(), "user default on nopass ~* +incr\n");
        try (var other = run(
                "--snowflaked.socket=" + counting.socket(), "--snowflaked.patience=2s", "--snowflaked.json-strings=false")) {
            assertEquals("{\"plain\":1,\"text\":\"2\",\"other\":3}", send(other, "/formats", "").body());
            String up = send(other, "/actuator/health", null).body();
            assertFalse(up.contains("DOWN"), up);
            counting.close();
            HttpResponse<String> down = send(other, "/actuator/health", null);
            assertEquals(503, down.statusCode());
            assertTrue(down.body().contains("cannot reach snowflaked at " + counting.socket()), down.body());
        } finally {
            counting.close();
        }
    }
}
