package snowflaked.mybatis;

import com.baomidou.mybatisplus.core.config.GlobalConfig;
import com.baomidou.mybatisplus.core.incrementer.DefaultIdentifierGenerator;
import com.baomidou.mybatisplus.core.incrementer.IdentifierGenerator;
import com.baomidou.mybatisplus.core.toolkit.GlobalConfigUtils;
import com.baomidou.mybatisplus.core.toolkit.IdWorker;
import java.lang.reflect.Field;
import java.util.Map;

/** MyBatis-Plus's own generators. They use snowflaked's default layout and pick any slot, so their IDs collide with its. */
public final class BuiltInGenerators {
    private BuiltInGenerators() {
    }

    /**
     * Gives the generator to the static {@code IdWorker}, and to every {@code SqlSessionFactory} in this JVM that has
     * none but the built-in one. Call it again after building a factory, which takes {@code IdWorker} over.
     */
    public static void replaceWith(IdentifierGenerator generator) {
        for (Object entry : factorySettings().values()) {
            GlobalConfig settings = (GlobalConfig) entry;
            IdentifierGenerator present = settings.getIdentifierGenerator();
            if (present == null || present.getClass() == DefaultIdentifierGenerator.class) {
                settings.setIdentifierGenerator(generator);
            }
        }
        IdWorker.setIdentifierGenerator(generator);
    }

    /** Only this private map knows the factories that are not beans, such as those inside a routing template. */
    private static Map<?, ?> factorySettings() {
        try {
            Field field = GlobalConfigUtils.class.getDeclaredField("GLOBAL_CONFIG");
            field.setAccessible(true);
            return (Map<?, ?>) field.get(null);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(
                "snowflaked cannot replace the ID generator of this MyBatis-Plus, whose IDs could collide; use version 3.5", e);
        }
    }
}
