package snowflaked.adapters;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.baomidou.mybatisplus.core.MybatisConfiguration;
import com.baomidou.mybatisplus.core.MybatisSqlSessionFactoryBuilder;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import java.nio.file.Path;
import org.apache.ibatis.mapping.Environment;
import org.apache.ibatis.session.SqlSession;
import org.apache.ibatis.session.SqlSessionFactory;
import org.apache.ibatis.transaction.jdbc.JdbcTransactionFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import snowflaked.adapters.shop.MybatisOrders;
import snowflaked.mybatis.BuiltInGenerators;
import snowflaked.mybatis.SnowflakedIdentifierGenerator;
import snowflaked.spring.SnowflakedAutoConfiguration;
import snowflaked.testing.Daemon;
import snowflaked.testing.Postgres;

/** Factories that the application builds, to which MyBatis-Plus gives its built-in generator. */
class MybatisFactoriesTest {
    private static Daemon daemon;

    record EarlyId(long id) { }

    record Tenant(SqlSessionFactory factory) { }

    @ImportAutoConfiguration(SnowflakedAutoConfiguration.class)
    static class Application {
        private final long firstId = IdWorker.getId();

        @Bean
        SqlSessionFactory declared() {
            return build(null);
        }

        @Bean
        EarlyId early(SqlSessionFactory declared) {
            return new EarlyId(IdWorker.getId());
        }

        @Bean
        Tenant hidden() {
            return new Tenant(build(null));
        }

        @Bean
        Tenant custom() {
            return new Tenant(build(entity -> 7));
        }
    }

    static class OwnGenerator {
        @Bean
        IdentifierGenerator own() {
            return entity -> 8;
        }
    }

    @BeforeAll
    static void start(@TempDir Path directory) throws Exception {
        daemon = Daemon.startInSlot(directory, Daemon.SLOT);
    }

    @AfterAll
    static void stop() {
        daemon.close();
    }

    private static SqlSessionFactory build(IdentifierGenerator generator) {
        var configuration = new MybatisConfiguration(new Environment("test", new JdbcTransactionFactory(), Postgres.POOL));
        var settings = GlobalConfigUtils.getGlobalConfig(configuration).setIdentifierGenerator(generator);
        // Left alone, the built-in generator could pick the daemon's slot and pass for it.
        settings.getSequence().setDatacenterId(1L);
        settings.getSequence().setWorkerId(1L);
        configuration.addMapper(MybatisOrders.class);
        return new MybatisSqlSessionFactoryBuilder().build(configuration);
    }

    private static ConfigurableApplicationContext run(Class<?>... sources) {
        Postgres.recreate("orders", "id bigint PRIMARY KEY");
        return new SpringApplicationBuilder(sources).run(daemon.springArguments());
    }

    private static long insert(SqlSessionFactory factory) {
        try (SqlSession session = factory.openSession(true)) {
            return session.getMapper(MybatisOrders.class).insertNew();
        }
    }

    @Test
    void everyFactoryAndIdWorkerDrawFromTheDaemon() {
        IdWorker.initSequence(1, 1);
        try (var context = run(Application.class)) {
            Daemon.assertFromSlot(insert(context.getBean(SqlSessionFactory.class)));
            Daemon.assertFromSlot(insert(context.getBean("hidden", Tenant.class).factory()));
            Daemon.assertFromSlot(context.getBean(Application.class).firstId);
            Daemon.assertFromSlot(context.getBean(EarlyId.class).id());
            Daemon.assertFromSlot(IdWorker.getId());
        }
    }

    @Test
    void withoutSpringOneCallReachesAFactoryAndIdWorker() {
        Postgres.recreate("orders", "id bigint PRIMARY KEY");
        try (var client = daemon.client().build()) {
            SqlSessionFactory factory = build(null);
            BuiltInGenerators.replaceWith(new SnowflakedIdentifierGenerator(client));
            Daemon.assertFromSlot(insert(factory));
            Daemon.assertFromSlot(IdWorker.getId());
        }
    }

    @Test
    void theApplicationsOwnGeneratorsStay() {
        try (var context = run(Application.class, OwnGenerator.class)) {
            assertEquals(7, insert(context.getBean("custom", Tenant.class).factory()));
            assertEquals(8, insert(context.getBean(SqlSessionFactory.class)));
        }
    }
}
