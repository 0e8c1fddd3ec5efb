package examples;

import io.lettuce.core.RedisURI;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.UnaryOperator;
import org.redisson.Redisson;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;

/** A library's cluster client, set up to find its way after a failover. It is told of one node. */
record ClusterLibrary(String name, BiConsumer<String, String> set, UnaryOperator<String> get, Runnable close) {
    private static final int PATIENCE_MILLIS = (int) Server.PATIENCE.toMillis();

    @SuppressWarnings("deprecation") // Current Jedis prefers RedisClusterClient, but this is what applications have.
    static ClusterLibrary jedis(int port) {
        var config = DefaultJedisClientConfig.builder().timeoutMillis(PATIENCE_MILLIS).build();
        int attempts = 20;
        var cluster = new redis.clients.jedis.JedisCluster(
                Set.of(new HostAndPort(Server.HOST, port)), config, attempts, Server.PATIENCE);
        return new ClusterLibrary("JedisCluster", cluster::set, cluster::get, cluster::close);
    }

    static ClusterLibrary lettuce(int port) {
        var client = RedisClusterClient.create(RedisURI.create(Server.HOST, port));
        // Without these two, Lettuce waits for a dead master to come back, on Redis as well.
        client.setOptions(ClusterClientOptions.builder()
                .topologyRefreshOptions(ClusterTopologyRefreshOptions.builder()
                        .enablePeriodicRefresh(Duration.ofSeconds(1))
                        .build())
                .nodeFilter(node -> !node.is(NodeFlag.FAIL))
                .build());
        var commands = client.connect().sync();
        return new ClusterLibrary("Lettuce", commands::set, commands::get, client::shutdown);
    }

    static ClusterLibrary redisson(int port) {
        var config = new Config().setCodec(StringCodec.INSTANCE).setNettyThreads(4);
        config.useClusterServers()
                .addNodeAddress("redis://" + Server.HOST + ":" + port)
                .setReadMode(ReadMode.MASTER)
                .setScanInterval(1000)
                .setMasterConnectionMinimumIdleSize(1)
                .setConnectTimeout(PATIENCE_MILLIS)
                // A request that died with its master is sent again only after the default timeout of 3 seconds.
                .setRetryAttempts(20);
        var client = Redisson.create(config);
        return new ClusterLibrary(
                "Redisson",
                (key, value) -> client.getBucket(key).set(value),
                key -> client.<String>getBucket(key).get(),
                client::shutdown);
    }

    static ClusterLibrary redisPy(int port) throws IOException {
        var relay = new ProcessBuilder("../../python/relay", "" + port).redirectError(Redirect.INHERIT).start();
        var requests = new PrintWriter(relay.outputWriter(), true);
        UnaryOperator<String> ask = line -> {
            requests.println(line);
            try {
                String answer = relay.inputReader().readLine();
                if (answer == null || !answer.startsWith("+")) {
                    throw new IOException("redis-py answered " + answer);
                }
                return answer.substring(1);
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        };
        return new ClusterLibrary("redis-py", (key, value) -> ask.apply(key + " " + value), ask, relay::destroy);
    }
}
