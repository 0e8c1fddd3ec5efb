package examples;

import static examples.Scenarios.waitUntil;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import redis.clients.jedis.Jedis;

/**
 * Four libraries write to six nodes all through a reshard and the death of a master.
 *
 * <p>The node timeout is short only while that master is replaced, and no other replica may stand for election. So a
 * busy machine causes no other failover.
 */
class ClusterTest {
    /** Its keys are in slot 0, which is the first to move. */
    private static final String TAG = "{06S}";

    private final List<ClusterNode> nodes = new ArrayList<>();
    private final List<Writer> writers = new ArrayList<>();

    @AfterEach
    void endEverything() throws Exception {
        writers.forEach(Writer::abandon);
        for (var node : nodes) {
            node.close();
        }
    }

    @Test
    void clientsKeepWritingThroughAReshardAndAFailover(@TempDir Path folder) throws Exception {
        createCluster(folder);
        ClusterNode source = nodes.get(0), target = nodes.get(1);
        int port = target.port();
        writers.add(new Writer(ClusterLibrary.redisPy(port)));
        writers.add(new Writer(ClusterLibrary.jedis(port)));
        writers.add(new Writer(ClusterLibrary.lettuce(port)));
        writers.add(new Writer(ClusterLibrary.redisson(port)));
        awaitWrites();

        reshard(source, target);
        awaitWrites();
        writers.forEach(writer -> assertNull(writer.failure, writer.library.name() + " failed during the reshard"));

        failOver(target);
        awaitWrites();
        Threads.race(writers.size(), number -> writers.get(number).readBack());
    }

    private void createCluster(Path folder) throws Exception {
        while (nodes.size() < 6) {
            nodes.add(new ClusterNode(folder));
        }
        String addresses = nodes.stream().map(ClusterNode::address).collect(Collectors.joining(" "));
        manage("create " + addresses + " --cluster-replicas 1");
        for (var node : nodes) {
            waitUntil("the node serves, and knows all replicas", () ->
                    node.call(Jedis::clusterInfo).contains("cluster_state:ok")
                            && node.call(Jedis::clusterNodes).lines().filter(line -> line.contains("slave")).count() == 3
                            && !node.replication("master_link_status").equals("down"));
        }
    }

    private void reshard(ClusterNode source, ClusterNode target) throws Exception {
        // These make the move last, so that every library is sent after keys that have left.
        var ballast = IntStream.range(0, 1000).boxed().flatMap(number -> Stream.of(TAG + number, "ballast"));
        source.call(jedis -> jedis.mset(ballast.toArray(String[]::new)));
        manage("reshard %s --cluster-from %s --cluster-to %s --cluster-slots 10 --cluster-pipeline 1"
                .formatted(source.address(), source.id(), target.id()));
        assertTrue(target.<Long>call(jedis -> jedis.clusterCountKeysInSlot(0)) > 1000);
    }

    private void failOver(ClusterNode master) {
        var replica = nodes.stream()
                .filter(node -> node.replication("master_port").equals("" + master.port()))
                .findFirst()
                .orElseThrow();
        writers.forEach(writer -> writer.firstAtRisk = writer.written);
        long offset = Long.parseLong(master.replication("master_repl_offset"));
        waitUntil("the replica has caught up", () -> Long.parseLong(replica.replication("slave_repl_offset")) >= offset);
        master.kill();
        writers.forEach(writer -> writer.lastAtRisk = writer.written);

        var survivors = nodes.stream().filter(node -> node != master).toList();
        replica.configure("cluster-replica-no-failover", "no");
        survivors.forEach(node -> node.configure("cluster-node-timeout", "1000"));
        waitUntil("the replica is promoted", () -> replica.replication("role").equals("master"));
        survivors.forEach(node -> node.configure("cluster-node-timeout", "60000"));
        for (var node : survivors) {
            waitUntil("the node serves", () -> node.call(Jedis::clusterInfo).contains("cluster_state:ok"));
        }
    }

    private void awaitWrites() {
        for (var writer : writers) {
            int goal = writer.written + 20;
            waitUntil(writer.library.name() + " writes", () -> writer.written >= goal);
        }
    }

    private static void manage(String arguments) throws IOException, InterruptedException {
        String script = "exec \"$(../../../references)/redis/bin/redis-cli\" --cluster-yes --cluster " + arguments;
        var tool = new ProcessBuilder("sh", "-c", script).redirectErrorStream(true).start();
        String output = new String(tool.getInputStream().readAllBytes());
        assertEquals(0, tool.waitFor(), output);
    }

    /** Sets one new key after another, every second one in slot 0, and repeats a write that fails. */
    private static final class Writer {
        /** Leaves the machine to the nodes. */
        private static final Duration REST = Duration.ofMillis(5);

        final ClusterLibrary library;
        volatile int written;
        volatile RuntimeException failure;
        /** Replication is asynchronous, so the writes just before a master dies may die with it. */
        int firstAtRisk, lastAtRisk;

        private final Thread thread = new Thread(this::write);
        private volatile boolean isOver;

        Writer(ClusterLibrary library) {
            this.library = library;
            thread.start();
        }

        private String key(int number) {
            return (number % 2 == 0 ? TAG : "") + library.name() + ":" + number;
        }

        private void write() {
            while (!isOver) {
                try {
                    library.set().accept(key(written), "" + written);
                    written++;
                } catch (RuntimeException refusal) {
                    failure = refusal;
                }
                LockSupport.parkNanos(REST.toNanos());
            }
        }

        /** Stops, and checks every write that was not at risk. */
        Void readBack() throws InterruptedException {
            isOver = true;
            thread.join();
            IntStream.concat(IntStream.range(0, firstAtRisk), IntStream.range(lastAtRisk + 1, written))
                    .forEach(number -> assertEquals("" + number, library.get().apply(key(number)), key(number)));
            return null;
        }

        void abandon() {
            isOver = true;
            library.close().run();
        }
    }
}
