package examples;

import static examples.Scenarios.waitUntil;
import static org.junit.jupiter.api.Assertions.assertEquals;

import io.lettuce.core.RedisURI;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.io.TempDir;
import org.redisson.Redisson;
import org.redisson.config.Config;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.RedisSentinelClient;

/** Each library finds the new master by itself. It starts its own servers, from the program that TUTTI_SERVER names. */
@EnabledIfEnvironmentVariable(named = "TUTTI_SERVER", matches = ".+")
class SentinelTest {
    private static final String NAME = "main";
    private static final int PATIENCE_MILLIS = (int) Server.PATIENCE.toMillis();

    private final List<Node> nodes = new ArrayList<>();

    /** The socket keeps others from being given its port, and does not keep the server from listening there. */
    private record Node(Process process, Socket reservation) {
        int port() {
            return reservation.getLocalPort();
        }

        <T> T ask(Function<Jedis, T> question) {
            try (var jedis = new Jedis(Server.HOST, port(), PATIENCE_MILLIS)) {
                return question.apply(jedis);
            }
        }
    }

    @Test
    void clientsGoOnAfterTheMasterIsKilled(@TempDir Path folder) throws Exception {
        String server = System.getenv("TUTTI_SERVER");
        Node master = start(folder, server, "repl-diskless-sync-delay 0");
        Node replica = start(folder, server, "replicaof " + Server.HOST + " " + master.port());
        waitUntil("the replica is online", () -> master.ask(Jedis::info).contains("state=online"));
        String monitor = "sentinel monitor %s %s %d 2".formatted(NAME, Server.HOST, master.port());
        var sentinels = new ArrayList<Node>();
        while (sentinels.size() < 3) {
            sentinels.add(start(folder, System.getenv("TUTTI_CACHE") + "/redis/bin/redis-sentinel", monitor));
        }
        for (Node sentinel : sentinels) {
            waitUntil("they know each other", () -> sentinel.ask(Jedis::info).contains("slaves=1,sentinels=3"));
        }

        var uri = RedisURI.builder().withSentinelMasterId(NAME).withTimeout(Duration.ofSeconds(10));
        var config = new Config().setNettyThreads(4);
        var redissonServers = config.useSentinelServers().setMasterName(NAME).setTimeout(10_000);
        for (Node sentinel : sentinels) {
            uri.withSentinel(Server.HOST, sentinel.port());
            redissonServers.addSentinelAddress("redis://" + Server.HOST + ":" + sentinel.port());
        }
        Set<HostAndPort> addresses =
                sentinels.stream().map(it -> new HostAndPort(Server.HOST, it.port())).collect(Collectors.toSet());
        var redisson = Redisson.create(config);
        try (var jedis = RedisSentinelClient.builder().masterName(NAME).sentinels(addresses).build();
                var lettuceClient = io.lettuce.core.RedisClient.create(uri.build());
                var lettuce = lettuceClient.connect()) {
            Map<String, LongSupplier> counters = Map.of(
                    "jedis", () -> jedis.incr("jedis"),
                    "lettuce", () -> lettuce.sync().incr("lettuce"),
                    "redisson", () -> redisson.getAtomicLong("redisson").incrementAndGet());
            counters.values().forEach(counter -> assertEquals(1, counter.getAsLong()));
            waitUntil("the replica has the counts", () -> replica.ask(Jedis::dbSize) == counters.size());

            master.process().destroyForcibly().waitFor();
            // Only while the master is dead, so that a busy machine causes no failover.
            setPatience(sentinels, 500);
            retry("the replica is promoted", () -> replica.ask(Jedis::info).contains("role:master"));
            setPatience(sentinels, PATIENCE_MILLIS);
            counters.forEach((name, counter) -> retry(name + " counts on", () -> counter.getAsLong() > 1));
        } finally {
            redisson.shutdown();
        }
    }

    @AfterEach
    void stopServers() throws Exception {
        for (Node node : nodes) {
            node.process().destroyForcibly().waitFor();
            node.reservation().close();
        }
    }

    private Node start(Path parent, String program, String directive) throws IOException {
        var reservation = new Socket();
        reservation.setReuseAddress(true);
        reservation.bind(new InetSocketAddress(Server.HOST, 0));
        Path folder = Files.createTempDirectory(parent, "node");
        Files.write(folder.resolve("conf"), List.of("bind " + Server.HOST, "port " + reservation.getLocalPort(), directive));
        Process process = new ProcessBuilder("setpriv", "--pdeathsig", "KILL", program, "./conf")
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(folder.resolve("log").toFile())
                .start();
        var node = new Node(process, reservation);
        nodes.add(node);
        retry("the server answers", () -> node.ask(Jedis::ping).equals("PONG"));
        return node;
    }

    private static void setPatience(List<Node> sentinels, int millis) {
        var settings = Map.of("down-after-milliseconds", String.valueOf(millis), "failover-timeout", "3000");
        sentinels.forEach(sentinel -> sentinel.ask(jedis -> jedis.sentinelSet(NAME, settings)));
    }

    /** Calls fail while there is no server to take them, and when Sentinel closes its connections. */
    private static void retry(String what, Callable<Boolean> condition) {
        waitUntil(what, () -> {
            try {
                return condition.call();
            } catch (RuntimeException failure) {
                return false;
            }
        });
    }
}
