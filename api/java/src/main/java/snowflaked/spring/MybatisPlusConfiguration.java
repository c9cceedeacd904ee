package snowflaked.spring;

import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import java.util.function.Supplier;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.util.function.SingletonSupplier;
import snowflaked.Snowflaked;
import snowflaked.mybatis.BuiltInGenerators;
import snowflaked.mybatis.SnowflakedIdentifierGenerator;

/** Makes MyBatis-Plus take its keys from the daemon. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(IdentifierGenerator.class)
class MybatisPlusConfiguration {
    @Bean
    @ConditionalOnMissingBean
    IdentifierGenerator snowflakedIdentifierGenerator(Snowflaked client) {
        return new SnowflakedIdentifierGenerator(client);
    }

    /** MyBatis-Plus gives the generator bean only to the factory that it configures itself, and any bean may build another. */
    @Bean
    static BeanPostProcessor snowflakedGeneratorReplacer(
            ObjectProvider<IdentifierGenerator> generators, ObjectProvider<Snowflaked> client) {
        // Looked up on first use, since beans made this early would miss other post-processors.
        Supplier<IdentifierGenerator> chosen =
            SingletonSupplier.of(() -> generators.getIfUnique(() -> new SnowflakedIdentifierGenerator(client.getObject())));
        IdentifierGenerator generator = entity -> chosen.get().nextId(entity);
        BuiltInGenerators.replaceWith(generator);
        return new BeanPostProcessor() {
            @Override
            public Object postProcessAfterInitialization(Object bean, String name) {
                BuiltInGenerators.replaceWith(generator);
                return bean;
            }
        };
    }
}
