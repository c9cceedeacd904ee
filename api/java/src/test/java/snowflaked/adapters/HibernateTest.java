package snowflaked.adapters;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.persistence.Embeddable;
import jakarta.persistence.EmbeddedId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.IdClass;
import jakarta.persistence.MappedSuperclass;
import jakarta.persistence.Version;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.core.NestedExceptionUtils;
import snowflaked.Snowflaked;
import snowflaked.adapters.shop.JpaOrder;
import snowflaked.hibernate.SnowflakeId;
import snowflaked.hibernate.SnowflakeIdGenerator;
import snowflaked.testing.Daemon;
import snowflaked.testing.Postgres;

/** Hibernate without Spring, on the real daemon and PostgreSQL. */
class HibernateTest {
    private static Daemon daemon;
    private static Snowflaked client;
    private static SessionFactory factory;

    @Entity(name = "text_keys")
    static class TextKey {
        @Id @SnowflakeId private String id;
    }

    @Entity(name = "primitive_keys")
    static class PrimitiveKey {
        @Id @SnowflakeId private long id;
    }

    @Entity(name = "narrow_keys")
    static class NarrowKey {
        @Id @SnowflakeId private Integer id;
    }

    @MappedSuperclass
    abstract static class Base<K> {
        @Id @SnowflakeId private K id;
    }

    @Entity(name = "inherited_keys")
    static class InheritedKey extends Base<String> {
    }

    @Entity(name = "tickets")
    static class Ticket {
        @Id @SnowflakeId private Long id;
        @SnowflakeId private Long code;
        @Version private Integer version;
        private String title;
    }

    static class PairKey {
        private int tenant;
        private Long id;
    }

    @Entity(name = "pairs")
    @IdClass(PairKey.class)
    static class Pair {
        @Id private int tenant = 1;
        @Id @SnowflakeId private Long id;
    }

    @Embeddable
    static class EmbeddedKey {
        private int tenant = 1;
        @SnowflakeId private Long id;
    }

    @Entity(name = "embedded")
    static class Embedded {
        @EmbeddedId private EmbeddedKey key = new EmbeddedKey();
    }

    @Embeddable
    record RecordKey(int tenant, @SnowflakeId Long id) { }

    @Entity(name = "recorded")
    static class Recorded {
        @EmbeddedId private RecordKey key = new RecordKey(1, null);
    }

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startInSlot(directory, Daemon.SLOT);
        client = daemon.client().build();
        factory = open(
            JpaOrder.class, TextKey.class, PrimitiveKey.class, InheritedKey.class, Ticket.class,
            Pair.class, Embedded.class, Recorded.class);
    }

    @AfterAll
    static void stop() {
        factory.close();
        client.close();
        daemon.close();
    }

    @BeforeEach
    void emptyTables() {
        factory.getSchemaManager().truncateMappedObjects();
    }

    private static SessionFactory open(Class<?>... entities) {
        Configuration configuration = new Configuration().setProperty("hibernate.hbm2ddl.auto", "create");
        configuration.getProperties().put("jakarta.persistence.nonJtaDataSource", Postgres.POOL);
        configuration.getProperties().put(SnowflakeIdGenerator.CLIENT_SETTING, client);
        Stream.of(entities).forEach(configuration::addAnnotatedClass);
        return configuration.buildSessionFactory();
    }

    private static void persist(Object... entities) {
        factory.inTransaction(session -> Stream.of(entities).forEach(session::persist));
    }

    private static void assertDrawn(int count, String query) {
        List<Long> ids = Postgres.numbers(query);
        assertEquals(count, ids.stream().distinct().count(), query);
        ids.forEach(Daemon::assertFromSlot);
    }

    @Test
    void fillsEachTypeOfKey() {
        persist(new JpaOrder(), new TextKey(), new PrimitiveKey(), new InheritedKey());
        factory.inTransaction(session -> session.merge(new PrimitiveKey()));
        assertDrawn(5, """
            SELECT id FROM orders UNION SELECT id::bigint FROM text_keys
            UNION SELECT id FROM primitive_keys UNION SELECT id::bigint FROM inherited_keys""");
    }

    @Test
    void refusesAnotherTypeAtTheStart() {
        Exception failure = assertThrows(RuntimeException.class, () -> open(NarrowKey.class));
        String message = NestedExceptionUtils.getMostSpecificCause(failure).getMessage();
        assertTrue(message.contains("needs a long, Long or String, but " + NarrowKey.class.getName() + ".id"), message);
    }

    @Test
    void keepsAnIdThatIsSet() {
        persist(JpaOrder.withId(1L));
        factory.inTransaction(session -> session.merge(JpaOrder.withId(2L)));
        factory.inStatelessTransaction(session -> session.insert(JpaOrder.withId(3L)));
        factory.inTransaction(session -> session.merge(JpaOrder.withId(1L)));
        assertEquals(List.of(1L, 2L, 3L), Postgres.numbers("SELECT id FROM orders ORDER BY id"));
    }

    @Test
    void fillsAColumnThatIsNotTheKeyOnceAndOnlyIfEmpty() {
        Ticket drawn = new Ticket();
        Ticket given = new Ticket();
        given.id = 1L;
        given.code = 2L;
        persist(drawn, given);
        factory.inStatelessTransaction(session -> session.insert(new Ticket()));
        drawn.title = "changed";
        factory.inTransaction(session -> session.merge(drawn));
        assertDrawn(4, "SELECT id FROM tickets WHERE id <> 1 UNION SELECT code FROM tickets WHERE id <> 1");
        assertEquals(List.of(drawn.code), Postgres.numbers("SELECT code FROM tickets WHERE title = 'changed'"));
        assertEquals(List.of(2L), Postgres.numbers("SELECT code FROM tickets WHERE id = 1"));
    }

    @Test
    void fillsAPartOfACompositeKey() {
        Pair pair = new Pair();
        Embedded embedded = new Embedded();
        Recorded recorded = new Recorded();
        persist(pair, embedded, recorded);
        List.of(pair.id, embedded.key.id, recorded.key.id()).forEach(Daemon::assertFromSlot);
        factory.inTransaction(session -> List.of(new Pair(), new Embedded(), new Recorded()).forEach(session::merge));
        assertDrawn(6, "SELECT id FROM pairs UNION SELECT id FROM embedded UNION SELECT id FROM recorded");
    }

    @Test
    void keepsAPartOfACompositeKeyThatIsSet() {
        Pair pair = new Pair();
        pair.id = 1L;
        Embedded embedded = new Embedded();
        embedded.key.id = 2L;
        persist(pair, embedded);
        assertEquals(List.of(1L, 2L), Postgres.numbers("SELECT id FROM pairs UNION SELECT id FROM embedded ORDER BY id"));
    }

    @Test
    void fillsTheKeysOfAnHqlInsert() {
        factory.inTransaction(session -> {
            session.createMutationQuery("insert into tickets (title) values ('a')").executeUpdate();
            session.createMutationQuery("insert into tickets (title) values ('b'), ('c')").executeUpdate();
        });
        assertDrawn(3, "SELECT id FROM tickets");
    }
}
