package snowflaked.spring;

import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.jdbc.core.mapping.JdbcMappingContext;
import org.springframework.data.relational.core.mapping.event.BeforeConvertCallback;
import org.springframework.util.function.SingletonSupplier;
import snowflaked.Snowflaked;

/** Makes Spring Data JDBC fill in {@link snowflaked.hibernate.SnowflakeId}. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(JdbcMappingContext.class)
class DataJdbcConfiguration {
    @Bean
    BeforeConvertCallback<Object> snowflakedAggregateFiller(Snowflaked client, ObjectProvider<JdbcMappingContext> contexts) {
        return new AggregateFiller(client, SingletonSupplier.of(() -> contexts.orderedStream().toList()));
    }
}
