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
 * Wraps the function of a CompletableFuture's stage, so that it is a task of its own wherever it happens to run. In a
 * quiet run that is often the caller, and under load a worker.
 */
abstract class Stage {
    /** A stage whose future is yet to be returned. Its ticket is null if nothing is known of it. */
    static final class Adding {
        final Ticket ticket;
        final Adding outer;

        Adding(Ticket ticket, Adding outer) {
            this.ticket = ticket;
            this.outer = outer;
        }
    }

    final Object function;
    private Ticket ticket;
    private boolean composes, isAsync;
    private Set<Ticket> sources;

    private Stage(Object function) {
        this.function = function;
    }

    /** The last argument is the stage's function, if it has one, and is replaced. */
    static void add(Actor actor, Event event, Object self, Object[] arguments) {
        Run run = actor.run();
        Adding outer = run.adding;
        run.adding = new Adding(null, outer);
        if (run.hushed > 0) return;
        int last = arguments.length - 1;
        boolean hasFunction = event != Event.STAGE_WITHOUT_FUNCTION && event != Event.STAGE_ANY_WITHOUT_FUNCTION;
        if (hasFunction && (arguments[last] == null || Body.isTrusted(arguments[last], actor.recording))) return;
        List<Ticket> needs = new ArrayList<>();
        if (self != null) needs.add(Waits.ticketOf(run, self));
        for (int i = 0; i < (hasFunction ? last : last + 1); i++) {
            for (Object future : futuresIn(arguments[i])) needs.add(future == null ? null : Waits.ticketOf(run, future));
        }
        Ticket ticket = new Ticket(null, needs.toArray(Ticket.NOTHING), event == Event.STAGE_ANY || event == Event.STAGE_ANY_WITHOUT_FUNCTION);
        ticket.keeper = run;
        run.adding = new Adding(ticket, outer);
        Stage stage = hasFunction ? wrap(arguments[last]) : null;
        if (stage == null) {
            if (hasFunction) run.adding = new Adding(null, outer);
            return;
        }
        stage.ticket = ticket;
        stage.composes = event == Event.STAGE_COMPOSE;
        stage.place(run, last > 0 && arguments[0] instanceof Executor);
        arguments[last] = stage;
    }

    /** Iterating could run the application's code, so an Iterable counts as one unknown future. */
    private static Collection<?> futuresIn(Object argument) {
        if (argument instanceof Future) return Collections.singleton(argument);
        if (argument instanceof Object[]) return Arrays.asList((Object[]) argument);
        return argument == null || argument instanceof Executor ? Collections.emptyList() : Collections.singleton(null);
    }

    static void added(Run run, Object future) {
        Adding adding = run.adding;
        if (adding == null) return;
        run.adding = adding.outer;
        if (adding.ticket != null && future != null) run.keep(new Ticket(future, new Ticket[] {adding.ticket}, false));
    }

    /** Logs what the stage follows. If that has all ended, it is a plain call, or a plain child if it is async. */
    private void place(Run run, boolean isAsync) {
        Kind kind = run.kind.child(null, function.getClass());
        boolean follows = false, isForeign = false;
        Deque<Ticket> left = new ArrayDeque<>(Collections.singleton(ticket));
        while (!left.isEmpty()) {
            for (Ticket need : left.remove().needs) {
                if (need != null && (need.keeper == run ? need.isAwaited : run.comesAfter(need))) continue;
                if (need == null || need.keeper != run) {
                    isForeign = true;
                } else if (need.kind == null) {
                    left.add(need);
                } else {
                    kind.relate("follows", need.kind);
                    if (follows) kind.mark(LogEntry.Flag.SEVERAL);
                    follows = true;
                }
            }
        }
        if (!follows && !isForeign && !isAsync) return;
        ticket.kind = kind;
        ticket.number = run.submissions++;
        ticket.isChild = !follows && isAsync;
        if (isForeign) kind.mark(LogEntry.Flag.FOREIGN);
        if (ticket.isChild) run.submit(kind);
        else run.step(Verb.STAGE, kind, 1);
    }

    /** The stage is async, and this thread hands it to its executor. */
    void runsOn(Actor actor, Pool pool) {
        if (ticket.kind == null) return;
        ticket.kind.relate("pool", pool);
        isAsync = true;
        followCompleter(actor);
    }

    /** A stage of a promise follows the task that completes the promise, if that task descends from the stage's own maker. */
    private void followCompleter(Actor actor) {
        Run run = actor.run;
        if (!ticket.kind.is(LogEntry.Flag.FOREIGN) || run == ticket.keeper) return;
        Run ancestor = run;
        while (ancestor != null && ancestor != ticket.keeper) ancestor = ancestor.parent;
        if (ancestor != null) ticket.kind.relate("follows", run.kind);
        ticket.kind.mark(ancestor != null ? LogEntry.Flag.RESOLVED : LogEntry.Flag.INEXACT);
    }

    void begin(Actor actor) {
        actor.enter();
        if (ticket.kind == null || ticket.kind.recording != actor.recording) return;
        if (!isAsync) followCompleter(actor);
        actor.begin(ticket).stage = this;
    }

    void returns(Actor actor, Object result) {
        if (!composes || result == null) return;
        Ticket next = Waits.ticketOf(actor.run(), result);
        if (ticket.kind == null) {
            ticket.needs = new Ticket[] {next};
        } else if (!Waits.wait(actor.run, next, false, false, true)) {
            Waits.block(actor, "a future from elsewhere that thenCompose returns", Body.nameOf(function.getClass()));
        }
    }

    /** Whether a future has always ended by the time that this stage runs. */
    boolean comesAfter(Ticket future) {
        if (sources == null) {
            sources = Collections.newSetFromMap(new IdentityHashMap<Ticket, Boolean>());
            Deque<Ticket> left = new ArrayDeque<>(Collections.singleton(ticket));
            while (!left.isEmpty()) {
                Ticket next = left.remove();
                for (Ticket need : next.needs) if (need != null && !next.needsAny && sources.add(need)) left.add(need);
            }
        }
        return sources.contains(future);
    }

    final void enter() {
        Hook.at(this, null, Event.RUN_STAGE.ordinal());
    }

    final Object returning(Object result) {
        Hook.at(this, result, Event.STAGE_RETURNS.ordinal());
        return result;
    }

    static void leave() {
        Hook.at(null, null, Event.RAN.ordinal());
    }

    /** Null for an object that is several kinds of function, as the parameter's type is then in doubt. */
    private static Stage wrap(Object function) {
        List<Stage> fits = new ArrayList<>(1);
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

    private static final class OfFunction extends Stage implements Function<Object, Object> {
        OfFunction(Object function) { super(function); }

        @Override
        public Object apply(Object a) {
            enter();
            try { return returning(this.<Function<Object, ?>>function().apply(a)); } finally { leave(); }
        }
    }

    private static final class OfBiFunction extends Stage implements BiFunction<Object, Object, Object> {
        OfBiFunction(Object function) { super(function); }

        @Override
        public Object apply(Object a, Object b) {
            enter();
            try { return this.<BiFunction<Object, Object, ?>>function().apply(a, b); } finally { leave(); }
        }
    }

    private static final class OfConsumer extends Stage implements Consumer<Object> {
        OfConsumer(Object function) { super(function); }

        @Override
        public void accept(Object a) {
            enter();
            try { this.<Consumer<Object>>function().accept(a); } finally { leave(); }
        }
    }

    private static final class OfBiConsumer extends Stage implements BiConsumer<Object, Object> {
        OfBiConsumer(Object function) { super(function); }

        @Override
        public void accept(Object a, Object b) {
            enter();
            try { this.<BiConsumer<Object, Object>>function().accept(a, b); } finally { leave(); }
        }
    }

    private static final class OfRunnable extends Stage implements Runnable {
        OfRunnable(Object function) { super(function); }

        @Override
        public void run() {
            enter();
            try { this.<Runnable>function().run(); } finally { leave(); }
        }
    }
}
