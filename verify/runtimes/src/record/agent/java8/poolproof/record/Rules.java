package poolproof.record;

import static poolproof.record.Event.*;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Which methods are hooked. A healthy run hides waits, so each rule names a call, not the place where it blocks. */
final class Rules {
    private Rules() {}

    /** What a hook is given beside {@code this}. */
    enum Argument { NOTHING, FIRST, LAST, ALL, RESULT }

    /** Hooks in the methods of one name, or on the calls to them. */
    static final class Rule {
        /** Names, each with the start of its descriptor or {@code (} for any. */
        private final List<String> signatures;
        Event entry, exit, thrown;
        Argument entryArgument = Argument.NOTHING, exitArgument = Argument.NOTHING;

        Rule(String signatures) {
            this.signatures = Arrays.asList(signatures.split(" "));
        }

        boolean matches(String name, String descriptor) {
            for (String signature : signatures) {
                int length = name.length();
                if (signature.startsWith(name) && signature.charAt(length) == '('
                        && descriptor.regionMatches(0, signature, length, signature.length() - length)) return true;
            }
            return false;
        }

        Rule entry(Event event, Argument argument) {
            entry = event;
            entryArgument = argument;
            return this;
        }

        Rule entry(Event event) {
            return entry(event, Argument.NOTHING);
        }

        Rule exit(Event event, Argument argument) {
            exit = event;
            exitArgument = argument;
            return this;
        }

        Rule exit(Event event) {
            return exit(event, Argument.NOTHING);
        }

        /** The exit's event is also reported, with no object, if the method throws. */
        Rule always() {
            thrown = exit;
            return this;
        }
    }

    /** By class: hooks inside its methods, whoever calls them. */
    static final Map<String, List<Rule>> METHODS = new HashMap<>();
    /** By class, or "" for any: hooks around calls to its methods, from code that is not trusted. */
    static final Map<String, List<Rule>> CALLS = new HashMap<>();

    private static final String QUEUES = "ArrayBlockingQueue LinkedBlockingQueue LinkedTransferQueue SynchronousQueue";
    private static final String TOMCAT = "org.apache.tomcat.util.threads.ThreadPoolExecutor";
    private static final String GUAVA = "com.google.common.util.concurrent.";

    static {
        pools();
        futures();
        synchronizers();
        unfollowed();
        calls();
    }

    /** Names with no package are in java.util.concurrent. */
    private static Rule rule(Map<String, List<Rule>> table, String classes, String signatures) {
        Rule rule = new Rule(signatures);
        for (String name : classes.split(" ")) {
            if (!name.isEmpty() && (name.indexOf('.') < 0 || name.startsWith("locks."))) name = "java.util.concurrent." + name;
            if (!table.containsKey(name)) table.put(name, new ArrayList<Rule>());
            table.get(name).add(rule);
        }
        return rule;
    }

    private static Rule in(String classes, String signatures) {
        return rule(METHODS, classes, signatures);
    }

    private static void pools() {
        String executors = "ThreadPoolExecutor " + TOMCAT, jetty = "org.eclipse.jetty.util.thread.QueuedThreadPool";
        in(executors, "<init>(").exit(POOL_MADE);
        in(executors, "setCorePoolSize( setMaximumPoolSize( setRejectedExecutionHandler( allowCoreThreadTimeOut(").exit(POOL_CHANGED);
        in("ThreadPoolExecutor ForkJoinPool", "shutdown( shutdownNow(").entry(POOL_SHUT_DOWN);
        in("ThreadPoolExecutor ForkJoinPool ThreadPerTaskExecutor ExecutorService", "awaitTermination( awaitQuiescence( close(").entry(POOL_AWAITED);
        in("ThreadPoolExecutor " + jetty, "execute(").entry(SUBMIT, Argument.FIRST);
        in(TOMCAT, "executeInternal(").entry(SUBMIT, Argument.FIRST);
        in("ScheduledThreadPoolExecutor", "delayedExecute(").entry(SUBMIT, Argument.FIRST);
        in("ForkJoinPool", "externalPush( externalSubmit( poolSubmit( scheduleDelayedTask(").entry(SUBMIT, Argument.LAST);
        in("ForkJoinTask", "fork(").entry(FORK);
        // A worker that was running before the agent came keeps the old runWorker, but calls the new getTask.
        in(executors, "runWorker(").entry(WORKER_STARTS, Argument.FIRST);
        in(executors, "getTask(").entry(WORKER_RESTS).exit(WORKER_TAKES, Argument.RESULT);
        in(executors, "processWorkerExit(").entry(WORKER_RESTS);
        in("ThreadPoolExecutor$CallerRunsPolicy " + TOMCAT + "$CallerRunsPolicy", "rejectedExecution(").entry(RUN, Argument.FIRST).exit(RAN).always();
        in(jetty, "runJob(").entry(RUN, Argument.FIRST).exit(RAN).always();
        in("org.eclipse.jetty.server.Server", "handle( handleAsync(").entry(SERVE).exit(RAN).always();
        in("org.eclipse.jetty.server.internal.HttpChannelState$HandlerInvoker", "run(").entry(SERVE).exit(RAN).always();
        in("ForkJoinTask", "doExec(").entry(RUN_FORKED).exit(RAN).always();
        in("java.lang.Thread", "start(").entry(THREAD_START);
        in("java.lang.Thread", "exit(").entry(THREAD_ENDS);
        in("java.lang.VirtualThread", "<init>(").exit(VIRTUAL_THREAD_MADE, Argument.LAST);
        in("java.lang.Thread java.lang.VirtualThread", "runWith(").exit(VIRTUAL_THREAD_ENDS).always();
        in("org.springframework.aop.interceptor.AsyncExecutionAspectSupport", "determineAsyncExecutor(").entry(ASYNC_METHOD, Argument.FIRST);
    }

    private static void futures() {
        in("FutureTask CompletableFuture ForkJoinTask " + GUAVA + "AbstractFuture", "get( join( quietlyJoin(").entry(GET);
        String services = "AbstractExecutorService ForkJoinPool ThreadPerTaskExecutor";
        in(services + " ForkJoinTask", "invokeAll( invokeAllUninterruptibly( invoke( quietlyInvoke(").entry(GATHER).exit(GATHERED_ALL).always();
        in(services, "invokeAny(").entry(GATHER).exit(GATHERED_ANY).always();
        in("ExecutorCompletionService", "submit(").exit(COMPLETION_SUBMITTED, Argument.RESULT);
        in("ExecutorCompletionService", "take( poll(J").entry(COMPLETION_AWAITED).exit(COMPLETION_TAKEN, Argument.RESULT);
        stage(STAGE, "uniApplyStage( uniAcceptStage( uniRunStage( uniWhenCompleteStage( uniHandleStage( "
                + "uniExceptionallyStage( biApplyStage( biAcceptStage( biRunStage(");
        stage(STAGE_ANY, "orApplyStage( orAcceptStage( orRunStage(");
        stage(STAGE_COMPOSE, "uniComposeStage( uniComposeExceptionallyStage(");
        stage(STAGE_WITHOUT_FUNCTION, "allOf( uniCopyStage( uniAsMinimalStage(");
        stage(STAGE_ANY_WITHOUT_FUNCTION, "anyOf(");
        in(GUAVA + "Futures", "allAsList( successfulAsList(").entry(STAGE_WITHOUT_FUNCTION, Argument.ALL).exit(STAGED, Argument.RESULT).always();
        in("CompletableFuture " + GUAVA + "Futures", "completedFuture( completedStage( failedFuture( immediateFuture(").exit(DONE_FUTURE, Argument.RESULT);
        in("CompletableFuture", "complete( completeExceptionally(").entry(SIGNAL);
        in("com.google.common.cache.LocalCache$LoadingValueReference", "set( setException(").entry(CACHE_LOADED);
        in(GUAVA + "Futures", "getDone(").entry(HUSH).exit(UNHUSH).always();
        in("jdk.internal.net.http.HttpClientImpl", "sendAsync(Ljava/net/http/HttpRequest;Ljava/net/http/HttpResponse$BodyHandler;"
                + "Ljava/net/http/HttpResponse$PushPromiseHandler;Ljava/util/concurrent/Executor;").entry(HTTP_SENDS, Argument.FIRST).exit(HTTP_SENT, Argument.RESULT).always();
    }

    private static void stage(Event event, String signatures) {
        in("CompletableFuture", signatures).entry(event, Argument.ALL).exit(STAGED, Argument.RESULT).always();
    }

    private static void synchronizers() {
        in("Semaphore", "acquire( acquireUninterruptibly( tryAcquire(J tryAcquire(IJ").entry(ACQUIRE, Argument.FIRST).exit(ACQUIRED, Argument.RESULT).always();
        in("Semaphore", "tryAcquire() tryAcquire(I)").entry(TRY_ACQUIRE, Argument.FIRST).exit(ACQUIRED, Argument.RESULT).always();
        in("Semaphore", "release(").entry(RELEASE, Argument.FIRST);
        in("com.zaxxer.hikari.pool.HikariPool", "getConnection(J").entry(BORROW).exit(ACQUIRED, Argument.RESULT).always();
        in("com.zaxxer.hikari.pool.HikariPool", "recycle(").entry(RELEASE);
        in("CountDownLatch", "countDown(").entry(SIGNAL);
        in("CountDownLatch", "await(").entry(AWAIT);
        in("CyclicBarrier", "await(").entry(ARRIVE);
        // Only the methods that the others call, so that nothing counts twice.
        String offer = "(Ljava/lang/Object;)", timedOffer = "(Ljava/lang/Object;J";
        in(QUEUES, "put( offer" + timedOffer).entry(PUT);
        in(QUEUES + " PriorityBlockingQueue", "offer" + offer).entry(OFFER);
        in("LinkedTransferQueue", "add(").entry(OFFER);
        in(QUEUES + " PriorityBlockingQueue", "take( poll(J").entry(TAKE).exit(TAKEN, Argument.RESULT).always();
        in(QUEUES + " PriorityBlockingQueue", "poll() drainTo(Ljava/util/Collection;I").entry(POLL);
        in("LinkedBlockingDeque", "putFirst( putLast( offerFirst" + timedOffer + " offerLast" + timedOffer).entry(PUT);
        in("LinkedBlockingDeque", "offerFirst" + offer + " offerLast" + offer).entry(OFFER);
        in("LinkedBlockingDeque", "takeFirst( takeLast( pollFirst(J pollLast(J").entry(TAKE).exit(TAKEN, Argument.RESULT).always();
        in("LinkedBlockingDeque", "pollFirst() pollLast() drainTo(Ljava/util/Collection;I").entry(POLL);
    }

    /** Waits whose other end is not followed. */
    private static void unfollowed() {
        in("Phaser", "arriveAndAwaitAdvance( awaitAdvance( awaitAdvanceInterruptibly(").entry(UNFOLLOWED);
        in("Exchanger", "exchange(").entry(UNFOLLOWED);
        in("LinkedTransferQueue", "transfer( tryTransfer(Ljava/lang/Object;J").entry(UNFOLLOWED);
        in("DelayQueue", "take( poll(J").entry(UNFOLLOWED);
        in("SubmissionPublisher", "submit( offer(Ljava/lang/Object;J").entry(UNFOLLOWED);
        in("org.apache.tomcat.jdbc.pool.ConnectionPool", "borrowConnection(I").entry(UNFOLLOWED);
        in("sun.nio.ch.PendingFuture", "get(").entry(UNFOLLOWED);
        in("java.io.PipedInputStream java.io.PipedReader", "read( receive(").entry(UNFOLLOWED);
        in("sun.nio.ch.SourceChannelImpl sun.nio.ch.SinkChannelImpl", "read( write(").entry(UNFOLLOWED);
        in("sun.nio.ch.SocketChannelImpl", "read(").entry(SOCKET_READ);
        in("sun.nio.ch.SocketChannelImpl sun.nio.ch.NioSocketImpl java.net.SocketOutputStream", "write(").entry(SOCKET_WRITE);
    }

    private static void calls() {
        rule(CALLS, QUEUES + " LinkedBlockingDeque PriorityBlockingQueue Semaphore CountDownLatch CyclicBarrier CompletableFuture", "<init>(").exit(MADE);
        rule(CALLS, "", "lock()V lockInterruptibly()V").entry(LOCK);
        rule(CALLS, "", "tryLock()Z tryLock(JLjava/util/concurrent/TimeUnit;)Z").exit(TRY_LOCK, Argument.RESULT);
        rule(CALLS, "", "unlock()V").entry(UNLOCK);
        rule(CALLS, "", "join()V join(J)V join(JI)V join(Ljava/time/Duration;)Z").entry(JOIN_THREAD);
        rule(CALLS, "", "start()V").entry(THREAD_START_BY_APPLICATION);
    }

    /** Calls like those of {@link #unfollowed}, which the JDK itself makes too often for a hook inside. Any subclass may have them. */
    private static final Rule UNFOLLOWED_CALLS = new Rule("managedBlock( readLock()J writeLock()J readLockInterruptibly()J "
            + "writeLockInterruptibly()J tryReadLock(JLjava/util/concurrent/TimeUnit;)J tryWriteLock(JLjava/util/concurrent/TimeUnit;)J "
            + "acquireShared(I)V acquireSharedInterruptibly( acquireInterruptibly( tryAcquireNanos( tryAcquireSharedNanos( "
            + "join()Ljava/util/concurrent/Structured");
    private static final Rule OBJECT_WAIT = new Rule("wait()V wait(J)V wait(JI)V");

    /** Whether a call blocks on something that no rule follows. */
    static boolean blocks(ClassFile.Member call) {
        return UNFOLLOWED_CALLS.matches(call.name, call.descriptor)
                || call.owner.startsWith("java.util.concurrent.StructuredTaskScope") && call.name.startsWith("join");
    }

    /** Whether it is the kind of call that sits in a loop, and that a healthy run skips. */
    static boolean waitsForCondition(ClassFile.Member call) {
        return OBJECT_WAIT.matches(call.name, call.descriptor)
                || call.owner.startsWith("java.util.concurrent.locks.") && (call.name.startsWith("await") || call.name.startsWith("park"))
                || call.owner.equals("java.util.concurrent.TimeUnit") && call.name.equals("timedWait");
    }
}
