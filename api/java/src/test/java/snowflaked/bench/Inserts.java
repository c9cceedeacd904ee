package snowflaked.bench;

import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.ExecutorType;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;
import snowflaked.Snowflaked;
import snowflaked.adapters.shop.JpaOrder;
import snowflaked.adapters.shop.MybatisOrders;
import snowflaked.bench.Benchmark.Contender;
import snowflaked.hibernate.SnowflakeIdGenerator;
import snowflaked.mybatis.SnowflakedIdentifierGenerator;
import snowflaked.testing.Daemon;
import snowflaked.testing.Postgres;

/** Batch inserts into PostgreSQL with a client on its default settings, beside keys from a counter in memory. */
final class Inserts {
    private static final int ROUNDS = 63;
    private static final int TRANSACTIONS = 20;
    private static final int ROWS = 1000;
    private static final AtomicLong FREE_KEYS = new AtomicLong(1L << 60);

    @Entity
    @Table(name = "orders")
    static class FreeOrder {
        @Id
        private Long id;

        static FreeOrder next() {
            FreeOrder order = new FreeOrder();
            order.id = FREE_KEYS.incrementAndGet();
            return order;
        }
    }

    private Inserts() {
    }

    static void run(Daemon daemon) throws Exception {
        Postgres.recreate("orders", "id bigint PRIMARY KEY");
        try (Snowflaked client = daemon.client().build(); HikariDataSource rewriting = new HikariDataSource()) {
            rewriting.setJdbcUrl(Postgres.URL + "&reWriteBatchedInserts=true");
            compareHibernate("Hibernate rows", Postgres.POOL, client);
            compareHibernate("Hibernate rows, batches rewritten", rewriting, client);
            Benchmark.compare(ROUNDS / 2,
                mybatisPlus("MyBatis-Plus rows", Postgres.POOL, new SnowflakedIdentifierGenerator(client)),
                mybatisPlus("free keys", Postgres.POOL, entity -> FREE_KEYS.incrementAndGet()));
        }
    }

    private static void compareHibernate(String name, DataSource database, Snowflaked client) throws Exception {
        Configuration configuration = new Configuration().setProperty("hibernate.jdbc.batch_size", ROWS)
            .addAnnotatedClass(JpaOrder.class).addAnnotatedClass(FreeOrder.class);
        configuration.getProperties().put("jakarta.persistence.nonJtaDataSource", database);
        configuration.getProperties().put(SnowflakeIdGenerator.CLIENT_SETTING, client);
        try (SessionFactory factory = configuration.buildSessionFactory()) {
            Benchmark.compare(ROUNDS, hibernate(name, factory, JpaOrder::new), hibernate("free keys", factory, FreeOrder::next));
        }
    }

    private static Contender hibernate(String name, SessionFactory factory, Supplier<Object> rows) {
        return contender(name, () -> factory.inTransaction(session -> {
            for (int i = 0; i < ROWS; i++) {
                session.persist(rows.get());
            }
        }));
    }

    private static Contender mybatisPlus(String name, DataSource database, IdentifierGenerator keys) {
        var configuration = new MybatisConfiguration(new Environment(name, new JdbcTransactionFactory(), database));
        GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(keys).setBanner(false);
        configuration.addMapper(MybatisOrders.class);
        SqlSessionFactory factory = new MybatisSqlSessionFactoryBuilder().build(configuration);
        return contender(name, () -> {
            try (SqlSession session = factory.openSession(ExecutorType.BATCH)) {
                MybatisOrders orders = session.getMapper(MybatisOrders.class);
                for (int i = 0; i < ROWS; i++) {
                    orders.insertNew();
                }
                session.commit();
            }
        });
    }

    private static Contender contender(String name, Runnable transaction) {
        return new Contender(name, () -> {
            Postgres.SQL.execute("TRUNCATE orders");
            long began = System.nanoTime();
            for (int i = 0; i < TRANSACTIONS; i++) {
                transaction.run();
            }
            double rate = TRANSACTIONS * ROWS * 1e9 / (System.nanoTime() - began);
            if (Postgres.numbers("SELECT count(*) FROM orders").get(0) != TRANSACTIONS * ROWS) {
                throw new IllegalStateException(name + " lost rows");
            }
            return rate;
        });
    }
}
