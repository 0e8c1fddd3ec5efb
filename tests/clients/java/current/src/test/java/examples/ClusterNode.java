package examples;

import static examples.Scenarios.waitUntil;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Function;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.exceptions.JedisConnectionException;

/** A cluster node that runs the same program as the server under test, and ends with the thread that starts it. */
final class ClusterNode implements AutoCloseable {
    private final Socket clientPort = reservePort(), busPort = reservePort();
    private final Process process;

    ClusterNode(Path parent) throws IOException {
        var folder = Files.createTempDirectory(parent, "node");
        String program = call(Server.port(), jedis -> field(jedis.info("server"), "executable"));
        process = new ProcessBuilder(
                        "setpriv", "--pdeathsig", "KILL", program,
                        "--bind", Server.HOST, "--port", "" + port(), "--save", "",
                        "--cluster-enabled", "yes", "--cluster-port", "" + busPort.getLocalPort(),
                        "--cluster-ping-interval", "200", "--cluster-replica-validity-factor", "0",
                        "--cluster-replica-no-failover", "yes", "--repl-diskless-sync-delay", "0")
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(folder.resolve("log").toFile())
                .start();
        waitUntil("the node answers", () -> {
            try {
                return !id().isEmpty();
            } catch (JedisConnectionException refused) {
                return false;
            }
        });
    }

    /** A socket that is bound but does not listen keeps its port from everyone but a server that asks for it. */
    private static Socket reservePort() throws IOException {
        var socket = new Socket();
        socket.setReuseAddress(true);
        socket.bind(new InetSocketAddress(Server.HOST, 0));
        return socket;
    }

    int port() {
        return clientPort.getLocalPort();
    }

    String address() {
        return Server.HOST + ":" + port();
    }

    String id() {
        return call(Jedis::clusterMyId);
    }

    void configure(String directive, String value) {
        call(jedis -> jedis.configSet(directive, value));
    }

    /** A field of INFO's section on replication, or an empty string. */
    String replication(String name) {
        return field(call(jedis -> jedis.info("replication")), name);
    }

    <T> T call(Function<Jedis, T> command) {
        return call(port(), command);
    }

    private static <T> T call(int port, Function<Jedis, T> command) {
        var config = DefaultJedisClientConfig.builder()
                .timeoutMillis((int) Server.PATIENCE.toMillis())
                .autoNegotiateProtocol(false)
                .build();
        try (var jedis = new Jedis(Server.HOST, port, config)) {
            return command.apply(jedis);
        }
    }

    private static String field(String report, String name) {
        var lines = report.lines().filter(line -> line.startsWith(name + ":"));
        return lines.map(line -> line.substring(name.length() + 1)).findFirst().orElse("");
    }

    /** As by {@code kill -9}. */
    void kill() {
        process.destroyForcibly().onExit().join();
    }

    @Override
    public void close() throws IOException {
        kill();
        clientPort.close();
        busPort.close();
    }
}
