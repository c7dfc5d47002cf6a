package poolproof.record;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;

/**
 * Wraps the function of a CompletableFuture's stage, so that the stage is recorded as a task of its own wherever it runs.
 * In a quiet run, a stage often runs in the caller, whereas under load it runs on a worker.
 */
abstract class StageWrapper {
    /**
     * A stage that is being added, and whose future has not been returned yet. The node is null if the stage is not
     * recorded.
     */
    static final class PendingStage {
        final FutureNode node;
        final PendingStage outer;

        PendingStage(FutureNode node, PendingStage outer) {
            this.node = node;
            this.outer = outer;
        }
    }

    final Object function;
    private FutureNode node;
    private boolean composes, isAsync;
    private Set<FutureNode> sources;

    private StageWrapper(Object function) {
        this.function = function;
    }

    /**
     * A stage is being added. If the stage has a function, that is the last argument, and this method replaces it by a
     * wrapper.
     */
    static void add(ThreadState state, int event, Object self, Object[] arguments) {
        TaskRun run = state.run();
        PendingStage outer = run.pendingStage;
        run.pendingStage = new PendingStage(null, outer);
        if (run.suppressions > 0) return;
        int last = arguments.length - 1;
        boolean hasFunction = event != Event.STAGE_WITHOUT_FUNCTION && event != Event.STAGE_ANY_WITHOUT_FUNCTION;
        if (hasFunction && (arguments[last] == null || TaskClass.isTrusted(arguments[last], state.recording))) return;
        List<FutureNode> dependencies = new ArrayList<>();
        if (self != null) dependencies.add(Waits.nodeOf(run, self));
        for (int i = 0; i < (hasFunction ? last : last + 1); i++) {
            for (Object future : futuresIn(arguments[i])) dependencies.add(future == null ? null : Waits.nodeOf(run, future));
        }
        FutureNode node = new FutureNode(null, dependencies.toArray(FutureNode.NOTHING), event == Event.STAGE_ANY || event == Event.STAGE_ANY_WITHOUT_FUNCTION);
        node.owner = run;
        run.pendingStage = new PendingStage(node, outer);
        StageWrapper stage = hasFunction ? wrap(arguments[last]) : null;
        if (stage == null) {
            if (hasFunction) run.pendingStage = new PendingStage(null, outer);
            return;
        }
        stage.node = node;
        stage.composes = event == Event.STAGE_COMPOSE;
        stage.recordStage(run, last > 0 && arguments[0] instanceof Executor);
        arguments[last] = stage;
    }

    /** Iterating could run the application's code, so an Iterable counts as one unknown future. */
    private static Collection<?> futuresIn(Object argument) {
        if (argument instanceof Future) return Collections.singleton(argument);
        if (argument instanceof Object[]) return Arrays.asList((Object[]) argument);
        return argument == null || argument instanceof Executor ? Collections.emptyList() : Collections.singleton(null);
    }

    /** The call that adds a stage has returned this future, or has thrown if the future is null. */
    static void added(TaskRun run, Object future) {
        PendingStage pendingStage = run.pendingStage;
        if (pendingStage == null) return;
        run.pendingStage = pendingStage.outer;
        if (pendingStage.node != null && future != null) run.remember(new FutureNode(future, new FutureNode[] {pendingStage.node}, false));
    }

    /**
     * Logs the tasks that the stage follows. If they have all ended, the stage is an ordinary call, or an ordinary child if
     * it is async.
     */
    private void recordStage(TaskRun run, boolean isAsync) {
        TaskKind kind = run.kind.child(null, function.getClass());
        boolean follows = false, isForeign = false;
        Deque<FutureNode> left = new ArrayDeque<>(Collections.singleton(node));
        while (!left.isEmpty()) {
            for (FutureNode dependency : left.remove().dependencies) {
                if (dependency != null && (dependency.owner == run ? dependency.isAwaited : run.comesAfter(dependency))) continue;
                if (dependency == null || dependency.owner != run) {
                    isForeign = true;
                } else if (dependency.kind == null) {
                    left.add(dependency);
                } else {
                    kind.relate("follows", dependency.kind);
                    if (follows) kind.mark(LogEntry.Flag.SEVERAL);
                    follows = true;
                }
            }
        }
        if (!follows && !isForeign && !isAsync) return;
        node.kind = kind;
        node.number = run.submissions++;
        node.isChild = !follows && isAsync;
        if (isForeign) kind.mark(LogEntry.Flag.FOREIGN);
        if (node.isChild) run.submit(kind);
        else run.step(Verb.STAGE, kind, 1);
    }

    /** The stage is async, and this thread is handing the stage to its executor. */
    void runsOn(ThreadState state, Pool pool) {
        if (node.kind == null) return;
        // This stack shows any executor that the stage passes through on its way to the pool.
        if (node.kind.relate("pool", pool)) node.kind.note("calls", Stacks.here());
        isAsync = true;
        followCompleter(state);
    }

    /**
     * A stage of a promise follows the task that completes the promise, provided that this task descends from the stage's
     * owner.
     */
    private void followCompleter(ThreadState state) {
        TaskRun run = state.run;
        if (!node.kind.is(LogEntry.Flag.FOREIGN) || run == node.owner) return;
        TaskRun ancestor = run;
        while (ancestor != null && ancestor != node.owner) ancestor = ancestor.parent;
        if (ancestor != null) node.kind.relate("follows", run.kind);
        node.kind.mark(ancestor != null ? LogEntry.Flag.RESOLVED : LogEntry.Flag.INEXACT);
    }

    void begin(ThreadState state) {
        state.enter();
        if (node.kind == null || node.kind.recording != state.recording) return;
        if (!isAsync) followCompleter(state);
        state.begin(node).stage = this;
    }

    void returns(ThreadState state, Object result) {
        if (!composes || result == null) return;
        FutureNode next = Waits.nodeOf(state.run(), result);
        if (node.kind == null) {
            node.dependencies = new FutureNode[] {next};
        } else if (!Waits.wait(state.run, next, false, false, true)) {
            Waits.block(state, "a future from elsewhere that thenCompose returns", TaskClass.nameOf(function.getClass()));
        }
    }

    /** Whether a future has always ended by the time that this stage runs. */
    boolean comesAfter(FutureNode future) {
        if (sources == null) {
            sources = Collections.newSetFromMap(new IdentityHashMap<FutureNode, Boolean>());
            Deque<FutureNode> left = new ArrayDeque<>(Collections.singleton(node));
            while (!left.isEmpty()) {
                FutureNode next = left.remove();
                for (FutureNode dependency : next.dependencies) if (dependency != null && !next.needsAny && sources.add(dependency)) left.add(dependency);
            }
        }
        return sources.contains(future);
    }

    final void enter() {
        Hook.at(this, null, Event.RUN_STAGE);
    }

    final Object returning(Object result) {
        Hook.at(this, result, Event.STAGE_RETURNS);
        return result;
    }

    static void leave() {
        Hook.at(null, null, Event.RAN);
    }

    /**
     * Returns null for an object that implements several functional interfaces, because the type that the caller needs is
     * then unknown.
     */
    private static StageWrapper wrap(Object function) {
        List<StageWrapper> fits = new ArrayList<>(1);
        if (function instanceof Function) fits.add(new OfFunction(function));
        if (function instanceof BiFunction) fits.add(new OfBiFunction(function));
        if (function instanceof Consumer) fits.add(new OfConsumer(function));
        if (function instanceof BiConsumer) fits.add(new OfBiConsumer(function));
        if (function instanceof Runnable) fits.add(new OfRunnable(function));
        return fits.size() == 1 ? fits.get(0) : null;
    }

    @SuppressWarnings("unchecked")
    final <F> F function() {
        return (F) function;
    }

    private static final class OfFunction extends StageWrapper implements Function<Object, Object> {
        OfFunction(Object function) { super(function); }

        @Override
        public Object apply(Object a) {
            enter();
            try { return returning(this.<Function<Object, ?>>function().apply(a)); } finally { leave(); }
        }
    }

    private static final class OfBiFunction extends StageWrapper implements BiFunction<Object, Object, Object> {
        OfBiFunction(Object function) { super(function); }

        @Override
        public Object apply(Object a, Object b) {
            enter();
            try { return this.<BiFunction<Object, Object, ?>>function().apply(a, b); } finally { leave(); }
        }
    }

    private static final class OfConsumer extends StageWrapper implements Consumer<Object> {
        OfConsumer(Object function) { super(function); }

        @Override
        public void accept(Object a) {
            enter();
            try { this.<Consumer<Object>>function().accept(a); } finally { leave(); }
        }
    }

    private static final class OfBiConsumer extends StageWrapper implements BiConsumer<Object, Object> {
        OfBiConsumer(Object function) { super(function); }

        @Override
        public void accept(Object a, Object b) {
            enter();
            try { this.<BiConsumer<Object, Object>>function().accept(a, b); } finally { leave(); }
        }
    }

    private static final class OfRunnable extends StageWrapper implements Runnable {
        OfRunnable(Object function) { super(function); }

        @Override
        public void run() {
            enter();
            try { this.<Runnable>function().run(); } finally { leave(); }
        }
    }
}
