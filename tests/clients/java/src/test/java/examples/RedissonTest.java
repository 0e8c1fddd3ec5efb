package examples;

import static examples.Scenarios.next;
import static examples.Scenarios.numbered;
import static examples.Scenarios.unique;
import static examples.Scenarios.waitUntil;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.redisson.Redisson;
import org.redisson.api.RBlockingQueue;
import org.redisson.api.RBloomFilter;
import org.redisson.api.RBucket;
import org.redisson.api.RMapCache;
import org.redisson.api.RScript;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.LongCodec;

/** Redisson's locks and collections, shared by two clients as by two machines. */
@Execution(ExecutionMode.CONCURRENT)
class RedissonTest {
    private final RedissonClient alice = Redisson.create(Server.redissonConfig());
    private final RedissonClient bob = Redisson.create(Server.redissonConfig());

    @AfterAll
    void shutDown() {
        alice.shutdown();
        bob.shutdown();
    }

    @Test
    void aContendedLockLosesNoUpdate() throws Exception {
        String lockName = unique("lock"), balanceName = unique("balance");
        alice.getBucket(balanceName).set(0);
        Threads.race(8, thread -> {
            var lock = either(thread).getLock(lockName);
            RBucket<Integer> balance = either(thread).getBucket(balanceName);
            for (int i = 0; i < 20; i++) {
                lock.lock();
                try {
                    balance.set(balance.get() + 1);
                } finally {
                    lock.unlock();
                }
            }
            return null;
        });
        assertEquals(160, bob.getBucket(balanceName).get());
    }

    @Test
    void aLockIsReenteredAndFreedOnlyByItsHolder() {
        var lock = alice.getLock(unique("lock"));
        var rival = bob.getLock(lock.getName());
        lock.lock();
        lock.lock();
        assertEquals(2, lock.getHoldCount());
        assertThrows(IllegalMonitorStateException.class, rival::unlock);
        lock.unlock();
        assertFalse(rival.tryLock());
        lock.unlock();
        assertTrue(rival.tryLock());
        rival.unlock();
    }

    @Test
    void aLockWithALeaseFreesItself() throws Exception {
        String name = unique("lock");
        alice.getLock(name).lock(200, MILLISECONDS);
        assertBobGets(name);
    }

    @Test
    void theWatchdogRenewsEveryHeldLock() {
        // It renews after a third of the lease, and newer versions renew all of a client's locks in one script.
        var holder = clientWithLease(Duration.ofSeconds(12));
        try {
            var firstDeadlines = new HashMap<String, Long>();
            for (String name : numbered(unique("lock"), 20)) {
                holder.getLock(name).lock();
                firstDeadlines.put(name, deadline(name));
            }
            firstDeadlines.forEach((name, first) -> {
                waitUntil(name + " is renewed", () -> deadline(name) > first);
                assertFalse(bob.getLock(name).tryLock());
            });
            firstDeadlines.keySet().forEach(name -> holder.getLock(name).unlock());
        } finally {
            holder.shutdown();
        }
    }

    @Test
    void aLockIsFreedWhenItsHolderDies() throws Exception {
        String name = unique("lock");
        var holder = clientWithLease(Duration.ofSeconds(2));
        try {
            holder.getLock(name).lock();
        } finally {
            // To the server this is a crash: the connections close, with no unlock and no more renewals.
            holder.shutdown();
        }
        assertBobGets(name);
    }

    @Test
    void readersShareALockAndAWriterHasItAlone() {
        String name = unique("document");
        var mine = alice.getReadWriteLock(name);
        var theirs = bob.getReadWriteLock(name);
        mine.readLock().lock();
        assertTrue(theirs.readLock().tryLock());
        theirs.readLock().unlock();
        assertFalse(theirs.writeLock().tryLock());
        mine.readLock().unlock();

        assertTrue(theirs.writeLock().tryLock());
        assertFalse(mine.readLock().tryLock());
        assertFalse(mine.writeLock().tryLock());
        theirs.writeLock().unlock();
        assertTrue(mine.readLock().tryLock());
        mine.readLock().unlock();
    }

    @Test
    void aSemaphoreAdmitsAsManyAsItHasPermits() throws Exception {
        var spaces = alice.getSemaphore(unique("parking"));
        assertTrue(spaces.trySetPermits(3));
        assertTrue(spaces.tryAcquire(3));
        assertFalse(bob.getSemaphore(spaces.getName()).tryAcquire());
        spaces.release(3);

        var parked = new AtomicInteger();
        var crowds = Threads.race(12, thread -> {
            var semaphore = either(thread).getSemaphore(spaces.getName());
            semaphore.acquire();
            int crowd = parked.incrementAndGet();
            assertTrue(semaphore.availablePermits() < 3);
            parked.decrementAndGet();
            semaphore.release();
            return crowd;
        });
        assertTrue(Collections.max(crowds) <= 3, crowds::toString);
        assertEquals(3, spaces.availablePermits());
    }

    @Test
    void aRateLimiterIsSharedByAllClients() throws Exception {
        String name = unique("limiter");
        assertTrue(Generation.trySetRate(alice.getRateLimiter(name), 5, Duration.ofHours(1)));
        // The script of Redisson 3.13 fails for a caller whose clock reading is older than every permit's.
        assertTrue(bob.getRateLimiter(name).tryAcquire());
        var admitted = Threads.race(20, thread -> either(thread).getRateLimiter(name).tryAcquire());
        assertEquals(4, Collections.frequency(admitted, true));
    }

    @Test
    void aRateLimiterRefills() {
        var limiter = alice.getRateLimiter(unique("limiter"));
        Generation.trySetRate(limiter, 2, Duration.ofMillis(200));
        assertTrue(limiter.tryAcquire(2));
        waitUntil("the permits come back", () -> limiter.tryAcquire(2));
    }

    @Test
    void aBloomFilterKnowsWhatAnotherClientAdded() {
        RBloomFilter<String> seen = alice.getBloomFilter(unique("seen"));
        assertTrue(seen.tryInit(1_000_000, 0.001));
        var users = numbered("user ", 50);
        users.forEach(user -> assertTrue(seen.add(user)));

        RBloomFilter<String> same = bob.getBloomFilter(seen.getName());
        assertEquals(1_000_000, same.getExpectedInsertions());
        users.forEach(user -> assertTrue(same.contains(user)));
        assertFalse(same.contains("stranger"));
        assertEquals(users.size(), same.count());
    }

    @Test
    void aMapCacheExpiresEachEntryOnItsOwn() {
        RMapCache<String, String> tokens = alice.getMapCache(unique("tokens"));
        tokens.put("forever", "a");
        tokens.put("long", "b", 1, HOURS, 1, HOURS);
        tokens.put("short", "c", 100, MILLISECONDS);

        RMapCache<String, String> same = bob.getMapCache(tokens.getName());
        assertEquals("b", same.putIfAbsent("long", "ignored"));
        waitUntil("the short entry expires", () -> same.get("short") == null);
        assertEquals(Map.of("forever", "a", "long", "b"), same.readAllMap());
    }

    @Test
    @SuppressWarnings("deprecation") // Applications still use RDelayedQueue.
    void aDelayedQueueDeliversOnlyWhatIsDue() throws Exception {
        RBlockingQueue<String> due = alice.getBlockingQueue(unique("reminders"));
        var delayed = alice.getDelayedQueue(due);
        try {
            delayed.offer("in an hour", 1, HOURS);
            delayed.offer("first", 100, MILLISECONDS);
            delayed.offer("second", 300, MILLISECONDS);

            RBlockingQueue<String> consumer = bob.getBlockingQueue(due.getName());
            assertEquals("first", next(consumer));
            assertEquals("second", next(consumer));
            assertTrue(consumer.isEmpty());
            assertEquals(List.of("in an hour"), delayed.readAll());
        } finally {
            delayed.destroy();
        }
    }

    private RedissonClient either(int thread) {
        return thread % 2 == 0 ? alice : bob;
    }

    /** Unlike a TTL, a deadline changes only when somebody renews it. */
    private long deadline(String key) {
        return bob.getScript(LongCodec.INSTANCE).<Long>eval(
                RScript.Mode.READ_ONLY, "return redis.call('PEXPIRETIME', KEYS[1])", Generation.LONG_REPLY, List.of(key));
    }

    private void assertBobGets(String lockName) throws InterruptedException {
        var lock = bob.getLock(lockName);
        assertTrue(lock.tryLock(Server.PATIENCE.toMillis(), MILLISECONDS));
        lock.unlock();
    }

    private static RedissonClient clientWithLease(Duration lease) {
        return Redisson.create(Server.redissonConfig().setLockWatchdogTimeout(lease.toMillis()));
    }
}
