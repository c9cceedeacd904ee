package snowflaked.spring;

import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;
import snowflaked.Snowflaked;
import snowflaked.hibernate.SnowflakeIdGenerator;

/** Hands the client to Hibernate. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnClass(AbstractEntityManagerFactoryBean.class)
class HibernateConfiguration {
    /** Unlike Spring Boot's customizer of Hibernate's settings, this also reaches factories that the application declares. */
    @Bean
    static BeanPostProcessor snowflakedHibernateSetting(ObjectProvider<Snowflaked> client) {
        return new BeanPostProcessor() {
            @Override
            public Object postProcessBeforeInitialization(Object bean, String name) {
                if (bean instanceof AbstractEntityManagerFactoryBean factory) {
                    factory.getJpaPropertyMap().computeIfAbsent(SnowflakeIdGenerator.CLIENT_SETTING, key -> client.getObject());
                }
                return bean;
            }
        };
    }
}
