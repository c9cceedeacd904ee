package snowflaked.adapters;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.persistence.Entity;
import jakarta.persistence.EntityManagerFactory;
import jakarta.persistence.Id;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.hibernate.HibernateException;
import org.hibernate.SessionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import snowflaked.Snowflaked;
import snowflaked.hibernate.SnowflakeId;
import snowflaked.hibernate.SnowflakeIdGenerator;
import snowflaked.mybatis.SnowflakedIdentifierGenerator;
import snowflaked.testing.Daemon;
import snowflaked.testing.Load;

/** Each adapter inserts rows into PostgreSQL while the daemon restarts. */
class InsertTest {
    private static final long WORKER = 21;
    private static final long DATACENTER = 13;
    private static Daemon daemon;
    private static HikariDataSource database;
    private static Snowflaked client;

    @EnableAutoConfiguration
    static class Application {
    }

    @Entity(name = "text_keys")
    static class TextKey {
        @Id
        @SnowflakeId
        private String id;
    }

    @Entity(name = "primitive_keys")
    static class PrimitiveKey {
        @Id
        @SnowflakeId
        private long id;
    }

    @Entity(name = "narrow_keys")
    static class NarrowKey {
        @Id
        @SnowflakeId
        private Integer id;
    }

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startIn(directory, "--datacenter", "" + DATACENTER, "--worker", "" + WORKER);
        client = daemon.client().build();
        database = new HikariDataSource();
        database.setJdbcUrl(System.getenv("TEST_POSTGRES"));
    }

    @AfterAll
    static void stop() {
        database.close();
        client.close();
        daemon.close();
    }

    @BeforeEach
    void createTables() {
        new JdbcTemplate(database).execute("""
            DROP TABLE IF EXISTS orders, text_keys, primitive_keys;
            CREATE TABLE orders (id bigint PRIMARY KEY);
            CREATE TABLE text_keys (id text PRIMARY KEY);
            CREATE TABLE primitive_keys (id bigint PRIMARY KEY)
            """);
    }

    private static void assertInsertsThroughARestart(Callable<Long> insert) throws Exception {
        List<Long> ids = Load.through(daemon::restart, insert);
        JdbcTemplate sql = new JdbcTemplate(database);
        assertEquals(Set.copyOf(ids), Set.copyOf(sql.queryForList("SELECT id FROM orders", Long.class)));
        // MyBatis-Plus would make IDs of the same layout by itself, so the slot shows where they came from.
        List<Long> slots = sql.queryForList("SELECT DISTINCT id >> 12 & 1023 FROM orders", Long.class);
        assertEquals(List.of(DATACENTER << 5 | WORKER), slots);
        sql.execute("TRUNCATE orders");
    }

    private static SessionFactory openHibernate(Class<?>... entities) {
        var configuration = new org.hibernate.cfg.Configuration();
        configuration.getProperties().put("jakarta.persistence.nonJtaDataSource", database);
        configuration.getProperties().put(SnowflakeIdGenerator.CLIENT_SETTING, client);
        Stream.of(entities).forEach(configuration::addAnnotatedClass);
        return configuration.buildSessionFactory();
    }

    @Test
    void hibernate() throws Exception {
        try (SessionFactory factory = openHibernate(JpaOrder.class)) {
            assertInsertsThroughARestart(() -> JpaOrder.insert(factory));
        }
    }

    @Test
    void hibernateFillsOnlyKeysThatHoldAnId() {
        try (SessionFactory factory = openHibernate(TextKey.class, PrimitiveKey.class, NarrowKey.class)) {
            long before = client.nextId();
            TextKey text = new TextKey();
            PrimitiveKey primitive = new PrimitiveKey();
            factory.inTransaction(session -> List.of(text, primitive).forEach(session::persist));
            assertTrue(before < Long.parseLong(text.id) && Long.parseLong(text.id) < primitive.id);
            Executable narrow = () -> factory.inTransaction(session -> session.persist(new NarrowKey()));
            assertTrue(assertThrows(HibernateException.class, narrow).getMessage().contains("needs a long, Long or String"));
        }
    }

    @Test
    void mybatisPlus() throws Exception {
        var configuration = new MybatisConfiguration(new Environment("test", new JdbcTransactionFactory(), database));
        GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(new SnowflakedIdentifierGenerator(client));
        configuration.addMapper(MybatisOrders.class);
        SqlSessionFactory factory = new MybatisSqlSessionFactoryBuilder().build(configuration);
        assertInsertsThroughARestart(() -> {
            try (SqlSession session = factory.openSession(true)) {
                return session.getMapper(MybatisOrders.class).insertNew();
            }
        });
    }

    @Test
    void springBootWiresBoth() throws Exception {
        try (ConfigurableApplicationContext context = new SpringApplicationBuilder(Application.class).run(
                "--spring.datasource.url=" + database.getJdbcUrl(), "--snowflaked.socket=" + daemon.socket(),
                "--snowflaked.patience=60s", "--snowflaked.max-age=20ms")) {
            EntityManagerFactory factory = context.getBean(EntityManagerFactory.class);
            assertInsertsThroughARestart(() -> JpaOrder.insert(factory));
            assertInsertsThroughARestart(context.getBean(MybatisOrders.class)::insertNew);
        }
    }
}
