package poolproof.record;

import static poolproof.record.Event.*;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import poolproof.record.Rewriter.Value;

/**
 * Lists the methods of the JDK and of servers that are hooked. In a healthy run most waits return at once, so most rules
 * name a public method, and not the place where that method blocks. Other libraries have rows in the table of libraries, or
 * need none, as {@link Wakeups} explains.
 */
final class HookRules {
    private HookRules() {}

    /** Describes the hooks in some methods of a class, or around the calls to those methods. */
    static final class Rule {
        /**
         * Each signature is a method's name followed by the start of its descriptor. A bare {@code (} matches any
         * descriptor.
         */
        private final String[] signatures;
        private final Set<String> names = new HashSet<>();
        int entry = NONE, exit = NONE, thrown = NONE;
        Value entryValue = Value.NOTHING, exitValue = Value.NOTHING;
        /** Whether the thread is inside a {@link HookedCall} while the method runs. */
        boolean isCall;
        boolean isOptional;
        /** If the rule comes from the table of libraries, its row. */
        Libraries.Row row;

        Rule(String signatures) {
            this.signatures = signatures.split(" ");
            for (String signature : this.signatures) names.add(signature.substring(0, Math.max(0, signature.indexOf('('))));
        }

        boolean matches(String name, String descriptor) {
            if (!names.contains(name)) return false;
            String method = name.concat(descriptor);
            for (String signature : signatures) if (method.startsWith(signature)) return true;
            return false;
        }

        /** The names of the methods, for a message. */
        String describe() {
            return String.join(" or ", signatures).replaceAll("\\([^ ]*", "");
        }

        Rule entry(int event, Value value) {
            entry = event;
            entryValue = value;
            return this;
        }

        Rule entry(int event) {
            return entry(event, Value.NOTHING);
        }

        Rule exit(int event, Value value) {
            exit = event;
            exitValue = value;
            return this;
        }

        Rule exit(int event) {
            return exit(event, Value.NOTHING);
        }

        /** Reports the exit's event even if the method throws. The hook is then given no objects. */
        Rule always() {
            thrown = exit;
            return this;
        }

        Rule call() {
            isCall = true;
            return this;
        }

        /** Allows the methods to be missing, because the versions or classes that lack them lose no events. */
        Rule optional() {
            isOptional = true;
            return this;
        }
    }

    /** The rules for hooks inside a class's methods, by the name of the class. */
    static final Map<String, List<Rule>> METHODS = new HashMap<>();
    /**
     * The rules for hooks around calls from code that is watched in full, by the class that is called. The key "" matches
     * any class.
     */
    static final Map<String, List<Rule>> CALLS = new HashMap<>();

    private static final String QUEUES = "ArrayBlockingQueue LinkedBlockingQueue LinkedTransferQueue SynchronousQueue";
    private static final String TOMCAT = "org.apache.tomcat.util.threads.ThreadPoolExecutor";

    static {
        pools();
        futures();
        synchronizers();
        unfollowed();
        calls();
    }

    /** Adds a rule for some classes. A class name without a package is in java.util.concurrent. */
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
        in("ThreadPoolExecutor ForkJoinPool", "awaitTermination( awaitQuiescence( close(").entry(POOL_AWAITED).call();
        in("ThreadPerTaskExecutor ExecutorService", "awaitTermination( close(").entry(POOL_AWAITED).call().optional();
        in("CompletableFuture$ThreadPerTaskExecutor", "execute(").entry(SUBMIT_TO_COMMON_POOL, Value.FIRST).call().optional();
        in("ThreadPoolExecutor " + jetty, "execute(").entry(SUBMIT, Value.FIRST);
        in(TOMCAT, "executeInternal(").entry(SUBMIT, Value.FIRST);
        in("ScheduledThreadPoolExecutor", "delayedExecute(").entry(SUBMIT, Value.FIRST);
        in("ForkJoinPool", "externalPush( externalSubmit( poolSubmit( scheduleDelayedTask(").entry(SUBMIT, Value.LAST);
        in("ForkJoinTask", "fork(").entry(FORK);
        // A worker that was running before the agent attached stays in the old runWorker, but calls the new getTask.
        in(executors, "runWorker(").entry(WORKER_STARTS, Value.FIRST);
        in(executors, "getTask(").entry(WORKER_IDLES).exit(WORKER_TAKES, Value.RESULT);
        in(executors, "processWorkerExit(").entry(WORKER_IDLES);
        in("ThreadPoolExecutor$CallerRunsPolicy " + TOMCAT + "$CallerRunsPolicy", "rejectedExecution(").entry(RUN, Value.FIRST).exit(RAN).always();
        in(jetty, "runJob(").entry(RUN, Value.FIRST).exit(RAN).always();
        in("org.eclipse.jetty.server.Server", "handle( handleAsync(").entry(SERVE).exit(RAN).always().optional();
        in("org.eclipse.jetty.server.internal.HttpChannelState$HandlerInvoker", "run(").entry(SERVE).exit(RAN).always();
        in("ForkJoinTask", "doExec(").entry(RUN_FORKED).exit(RAN).always();
        in("java.lang.Thread", "start(").entry(THREAD_START);
        in("java.lang.ApplicationShutdownHooks", "runHooks(").entry(EXITS).optional();
        in("java.lang.Thread", "run(").entry(NOTHING);
        in("java.lang.Thread", "exit(").entry(THREAD_ENDS);
        in("java.lang.VirtualThread", "<init>(").exit(VIRTUAL_THREAD_MADE, Value.LAST).optional();
        in("java.lang.Thread java.lang.VirtualThread", "runWith(").exit(VIRTUAL_THREAD_ENDS).always().optional();
        in("org.springframework.aop.interceptor.AsyncExecutionAspectSupport", "determineAsyncExecutor(").entry(ASYNC_METHOD, Value.FIRST);
    }

    private static void futures() {
        in("FutureTask CompletableFuture ForkJoinTask", "get( join( quietlyJoin(").entry(GET).call();
        in("CompletableFuture", "orTimeout( completeOnTimeout(").entry(TIME_OUT).call().optional();
        String all = "invokeAll( invokeAllUninterruptibly( invoke( quietlyInvoke(";
        in("AbstractExecutorService ForkJoinPool ForkJoinTask", all).entry(GATHER).exit(GATHERED_ALL).always().call();
        in("ThreadPerTaskExecutor", all).entry(GATHER).exit(GATHERED_ALL).always().call().optional();
        in("AbstractExecutorService", "invokeAny(").entry(GATHER).exit(GATHERED_ANY).always().call();
        in("ForkJoinPool ThreadPerTaskExecutor", "invokeAny(").entry(GATHER).exit(GATHERED_ANY).always().call().optional();
        in("ExecutorCompletionService", "submit(").exit(COMPLETION_SUBMITTED, Value.RESULT);
        in("ExecutorCompletionService", "take( poll(J").entry(COMPLETION_AWAITED).exit(COMPLETION_TAKEN, Value.RESULT).call();
        stage(STAGE, "uniApplyStage( uniAcceptStage( uniRunStage( uniWhenCompleteStage( uniHandleStage( "
                + "uniExceptionallyStage( biApplyStage( biAcceptStage( biRunStage(");
        stage(STAGE_ANY, "orApplyStage( orAcceptStage( orRunStage(");
        stage(STAGE_COMPOSE, "uniComposeStage( uniComposeExceptionallyStage(");
        stage(STAGE_WITHOUT_FUNCTION, "allOf( uniCopyStage( uniAsMinimalStage(");
        stage(STAGE_ANY_WITHOUT_FUNCTION, "anyOf(");
        in("CompletableFuture", "completedFuture( completedStage( failedFuture(").exit(DONE_FUTURE, Value.RESULT);
        in("CompletableFuture", "complete( completeExceptionally(").entry(SIGNAL);
        in("jdk.internal.net.http.HttpClientImpl", "sendAsync(Ljava/net/http/HttpRequest;Ljava/net/http/HttpResponse$BodyHandler;"
                + "Ljava/net/http/HttpResponse$PushPromiseHandler;Ljava/util/concurrent/Executor;").entry(HTTP_SENDS, Value.FIRST).exit(HTTP_SENT, Value.RESULT).always().call();
    }

    private static void stage(int event, String signatures) {
        in("CompletableFuture", signatures).entry(event, Value.ALL).exit(STAGED, Value.RESULT).always();
    }

    private static void synchronizers() {
        in("Semaphore", "acquire( acquireUninterruptibly( tryAcquire(J tryAcquire(IJ").entry(ACQUIRE, Value.FIRST).exit(ACQUIRED, Value.RESULT).always().call();
        in("Semaphore", "tryAcquire() tryAcquire(I)").entry(TRY_ACQUIRE, Value.FIRST).exit(ACQUIRED, Value.RESULT).always();
        in("Semaphore", "release(").entry(RELEASE, Value.FIRST);
        in("CountDownLatch", "countDown(").entry(SIGNAL);
        in("CountDownLatch", "await(").entry(AWAIT).call();
        in("CyclicBarrier", "await(").entry(ARRIVE).call();
        // Only the methods that the other methods delegate to are hooked, so that nothing is counted twice.
        String offer = "(Ljava/lang/Object;)", timedOffer = "(Ljava/lang/Object;J";
        in(QUEUES, "put( offer" + timedOffer).entry(PUT).call();
        in(QUEUES + " PriorityBlockingQueue", "offer" + offer).entry(OFFER);
        in("LinkedTransferQueue", "add(").entry(OFFER);
        in(QUEUES + " PriorityBlockingQueue", "take( poll(J").entry(TAKE).exit(TAKEN, Value.RESULT).always().call();
        in(QUEUES + " PriorityBlockingQueue", "poll() drainTo(Ljava/util/Collection;I").entry(POLL);
        in("LinkedBlockingDeque", "putFirst( putLast( offerFirst" + timedOffer + " offerLast" + timedOffer).entry(PUT).call();
        in("LinkedBlockingDeque", "offerFirst" + offer + " offerLast" + offer).entry(OFFER);
        in("LinkedBlockingDeque", "takeFirst( takeLast( pollFirst(J pollLast(J").entry(TAKE).exit(TAKEN, Value.RESULT).always().call();
        in("LinkedBlockingDeque", "pollFirst() pollLast() drainTo(Ljava/util/Collection;I").entry(POLL);
    }

    /** Adds the rules for waits that only a wake-up can explain, and for the wake-ups themselves. */
    private static void unfollowed() {
        in("Phaser", "arriveAndAwaitAdvance( awaitAdvance( awaitAdvanceInterruptibly(").entry(UNFOLLOWED).call();
        in("Exchanger", "exchange(").entry(UNFOLLOWED).call();
        in("LinkedTransferQueue", "transfer( tryTransfer(Ljava/lang/Object;J").entry(UNFOLLOWED).call();
        in("DelayQueue", "take( poll(J").entry(UNFOLLOWED).call();
        in("SubmissionPublisher", "submit( offer(Ljava/lang/Object;J").entry(UNFOLLOWED).call().optional();
        in("sun.nio.ch.PendingFuture", "get(").entry(UNFOLLOWED).call();
        in("java.io.PipedInputStream java.io.PipedReader", "read( receive(").entry(UNFOLLOWED).call();
        in("sun.nio.ch.SourceChannelImpl sun.nio.ch.SinkChannelImpl", "read( write(").entry(UNFOLLOWED).call();
        in("sun.nio.ch.SocketChannelImpl", "read(").entry(SOCKET_READ);
        in("sun.nio.ch.SocketChannelImpl sun.nio.ch.NioSocketImpl", "write(").entry(SOCKET_WRITE);
        in("java.net.SocketOutputStream", "write(").entry(SOCKET_WRITE).optional();
        in("locks.LockSupport", "park( parkNanos( parkUntil(").entry(PARK, Value.ALL).exit(RESUMED);
        in("locks.LockSupport", "unpark(").entry(UNPARK, Value.FIRST);
    }

    private static void calls() {
        rule(CALLS, QUEUES + " LinkedBlockingDeque PriorityBlockingQueue Semaphore CountDownLatch CyclicBarrier CompletableFuture", "<init>(").exit(MADE);
        rule(CALLS, "", "lock()V lockInterruptibly()V").entry(LOCK);
        rule(CALLS, "", "tryLock()Z tryLock(JLjava/util/concurrent/TimeUnit;)Z").exit(TRY_LOCK, Value.RESULT);
        rule(CALLS, "", "unlock()V").entry(UNLOCK);
        rule(CALLS, "", "join()V join(J)V join(JI)V join(Ljava/time/Duration;)Z").entry(JOIN_THREAD);
        rule(CALLS, "", "start()V").entry(THREAD_START_BY_APPLICATION);
    }

    /**
     * Methods that may block, but that the JDK itself calls too often for a hook inside them. They are matched by name on
     * any class.
     */
    private static final Rule SYNCHRONIZER_CALLS = new Rule("managedBlock( readLock()J writeLock()J readLockInterruptibly()J "
            + "writeLockInterruptibly()J tryReadLock(JLjava/util/concurrent/TimeUnit;)J tryWriteLock(JLjava/util/concurrent/TimeUnit;)J "
            + "acquireShared(I)V acquireSharedInterruptibly( acquireInterruptibly( tryAcquireNanos( tryAcquireSharedNanos( "
            + "join()Ljava/util/concurrent/Structured");

    private static final Rule FUTURE_CALLS = new Rule("get()Ljava/lang/Object; get(JLjava/util/concurrent/TimeUnit;) join()Ljava/lang/Object;");

    static boolean isObjectWait(ClassFile.Member call) {
        return call.name.equals("wait") && (call.descriptor.equals("()V") || call.descriptor.equals("(J)V") || call.descriptor.equals("(JI)V"));
    }

    /** Whether a call looks like a wait for a future. The hook inside the future records the wait, whatever this says. */
    static boolean mayWaitForFuture(ClassFile.Member call) {
        return FUTURE_CALLS.matches(call.name, call.descriptor) && (call.owner.endsWith("Future") || call.owner.endsWith("Task"));
    }

    /** Whether a method that acquires something waits for a future, which an asynchronous semaphore does only under load. */
    static boolean waitsForPermit(MethodCode caller, ClassFile.Member call) {
        if (!mayWaitForFuture(call) || !call.owner.startsWith("java.util.concurrent.") || !call.owner.endsWith("Future")) return false;
        String name = caller.name.toLowerCase(Locale.ROOT).replace("release", "");
        return name.contains("acquire") || name.contains("borrow") || name.contains("lease");
    }

    static boolean isNotify(ClassFile.Member call) {
        return (call.name.equals("notify") || call.name.equals("notifyAll")) && call.descriptor.equals("()V");
    }

    /** Whether a call blocks on something that no rule follows. A healthy run often skips such a call. */
    static boolean waits(ClassFile.Member call) {
        return isObjectWait(call) || SYNCHRONIZER_CALLS.matches(call.name, call.descriptor)
                || call.owner.startsWith("java.util.concurrent.") && (
                        call.owner.startsWith("java.util.concurrent.locks.") && (call.name.startsWith("await") || call.name.startsWith("park"))
                        || call.owner.equals("java.util.concurrent.TimeUnit") && call.name.equals("timedWait")
                        || call.owner.startsWith("java.util.concurrent.StructuredTaskScope") && call.name.startsWith("join"));
    }
}
