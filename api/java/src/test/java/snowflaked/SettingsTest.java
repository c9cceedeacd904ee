package snowflaked;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import javax.net.ssl.SSLContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsTest {
    @TempDir
    private Path root;

    private Path plant(String directory) throws IOException {
        Path made = Files.createDirectories(root.resolve(directory));
        Files.setPosixFilePermissions(made, PosixFilePermissions.fromString("rwx------"));
        return Files.createFile(made.resolve("ids.sock"));
    }

    private Path find(String named) throws IOException {
        var environment = Map.of("SNOWFLAKED_SOCKET", named, "XDG_RUNTIME_DIR", root + "/run", "TMPDIR", root + "/tmp");
        return new SocketFinder(environment, root.resolve("system/ids.sock")).find();
    }

    @Test
    void looksForTheSocketInOrder() throws IOException {
        assertThrows(NoSuchFileException.class, () -> find(""));
        assertEquals(plant("tmp/snowflaked-" + Files.getAttribute(root, "unix:uid")), find(""));
        assertEquals(plant("run/snowflaked"), find(""));
        assertEquals(plant("system"), find(""));
        assertEquals(Path.of("/named"), find("/named"));
    }

    @Test
    void refusesADirectoryThatOthersCanWrite() throws IOException {
        Files.setPosixFilePermissions(plant("run/snowflaked").getParent(), PosixFilePermissions.fromString("rwxrwx---"));
        assertTrue(assertThrows(SnowflakedException.class, () -> find("")).getMessage().contains("private"));
    }

    @Test
    void refusesALinkInPlaceOfTheDirectory() throws IOException {
        Files.createSymbolicLink(Files.createDirectory(root.resolve("run")).resolve("snowflaked"), plant("other").getParent());
        assertTrue(assertThrows(SnowflakedException.class, () -> find("")).getMessage().contains("private"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "localhost", ":1", "localhost:99999", "::1:80", "/run/ids.sock", "redis://a:secret@localhost:1"})
    void refusesABadAddress(String address) {
        String message = assertThrows(IllegalArgumentException.class, () -> Snowflaked.builder().address(address)).getMessage();
        assertFalse(message.contains("secret"));
    }

    @Test
    void theFallbackVariableCountsOnlyForADaemonThatIsNotNamed() {
        var environment = Map.of("SNOWFLAKED_FALLBACK_ADDRESSES", " localhost:1, ,[::1]:2\r");
        Exception noLogin = assertThrows(IllegalArgumentException.class, new SnowflakedBuilder(environment)::build);
        assertTrue(noLogin.getMessage().contains("need a user and password"), noLogin.getMessage());
        new SnowflakedBuilder(environment).socket(root).build().close();
        new SnowflakedBuilder(environment).fallbackAddresses().build().close();
    }

    @Test
    void refusesSettingsThatMakeNoSense() {
        List<Executable> mistakes = List.of(
            () -> Snowflaked.builder().patience(Duration.ZERO),
            () -> Snowflaked.builder().maxAge(Duration.ofMillis(-1)),
            () -> Snowflaked.builder().sequenceMaxAge(Duration.ofMillis(-1)),
            () -> Snowflaked.builder().fallbackAddresses("localhost:1", "localhost"),
            () -> Snowflaked.builder().fallbackAddresses("localhost:1").build(),
            () -> Snowflaked.builder().tls(SSLContext.getDefault()).build());
        mistakes.forEach(mistake -> assertThrows(IllegalArgumentException.class, mistake));
        SnowflakedBuilder both = Snowflaked.builder().socket(root).address(" [::1]:7000\n");
        assertThrows(IllegalArgumentException.class, both::build);
    }
}
