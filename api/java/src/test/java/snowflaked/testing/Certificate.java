package snowflaked.testing;

import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** A self-signed certificate for the address 127.0.0.1 and no name. */
public record Certificate(Path file, Path key) {
    public static Certificate createIn(Path directory) throws Exception {
        Certificate made = new Certificate(directory.resolve("cert.pem"), directory.resolve("key.pem"));
        Server.run(List.of(
            "openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=test",
            "-addext", "subjectAltName=IP:127.0.0.1", "-out", made.file.toString(), "-keyout", made.key.toString()));
        return made;
    }

    public String[] daemonFlags() {
        return new String[] {"--listen-cert", file.toString(), "--listen-key", key.toString()};
    }

    public SSLContext trust() throws Exception {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        try (InputStream in = Files.newInputStream(file)) {
            store.setCertificateEntry("daemon", CertificateFactory.getInstance("X.509").generateCertificate(in));
        }
        TrustManagerFactory managers = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        managers.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, managers.getTrustManagers(), null);
        return context;
    }
}
