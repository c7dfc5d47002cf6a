/** The state of the JVM's threads, queues and semaphores, taken while no thread is running. */
final class Snapshot {
    private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    private static final int MAX_SIMILAR_FACTS = 4;
    private static final int MAX_LINE_LENGTH = 400;

    /** One line for each stuck thread, suspended task, queue and permit holder. */
    final Set<String> facts = new LinkedHashSet<>();
    private final Map<String, ServiceThread> threadOf = new HashMap<>();

    Snapshot(Service service) {
        List<Actor> begun = new ArrayList<>();
        List<ServiceThread> threads = new ArrayList<>(service.threads.values());
        threads.sort(Comparator.comparing((ServiceThread t) -> t.getName().length()).thenComparing(ServiceThread::getName));
        for (ServiceThread thread : threads) {
            Supplier<String> need = thread.need;
            if (thread.stack.isEmpty()) continue;
            String fact = thread.getName() + " in " + words(thread.stack) + (need == null ? " runs" : " " + need.get());
            facts.add(fact);
            threadOf.put(fact, thread);
            begun.addAll(thread.stack);
        }
        for (Actor task : service.suspended) {
            facts.add("suspended " + task + " " + task.need());
            begun.add(task);
        }
        service.pools.forEach((name, pool) -> {
            List<Actor> queued = pool.queued().map(job -> job.actor).toList();
            if (!queued.isEmpty()) facts.add("queued in " + name + ": " + words(queued));
            begun.addAll(queued);
        });
        for (Actor actor : begun) {
            actor.held.stream().collect(Collectors.groupingBy(Service.Line::object, Collectors.summingLong(it -> it.size("count"))))
                .forEach((permit, count) -> facts.add(actor + " holds " + count + " " + permit));
        }
        service.permits.forEach((name, semaphore) -> facts.add(semaphore.availablePermits() + " " + name + " free"));
    }

    /** Prints the facts. Of facts that differ only in their numbers, only the first few are printed. */
    void print() {
        Map<String, List<String>> alike = facts.stream().collect(
            Collectors.groupingBy(fact -> fact.replaceAll("[/@#]\\d+", ""), LinkedHashMap::new, Collectors.toList()));
        for (List<String> group : alike.values()) {
            for (String fact : group.subList(0, Math.min(group.size(), MAX_SIMILAR_FACTS))) {
                say("  " + fact);
                ServiceThread thread = threadOf.get(fact);
                if (thread != null) say("      " + thread.getState() + " at " + blockingCall(thread));
            }
            if (group.size() > MAX_SIMILAR_FACTS) say("  ... and " + (group.size() - MAX_SIMILAR_FACTS) + " more alike");
        }
    }

    /** Returns the outermost JDK method that the thread is blocked in. */
    private static String blockingCall(Thread thread) {
        return Stream.of(thread.getStackTrace()).takeWhile(frame -> frame.getModuleName() != null)
            .reduce((inner, outer) -> outer).map(frame -> frame.getClassName() + "." + frame.getMethodName())
            .orElse("its own code");
    }

    private static String words(Collection<?> items) {
        return items.stream().map(Object::toString).collect(Collectors.joining(" "));
    }

    /** Prints a line, with the names in it decoded. */
    static void say(String line) {
        String text = URLDecoder.decode(line, StandardCharsets.UTF_8).replaceAll("\\p{Cc}", "?");
        OUT.println(text.length() > MAX_LINE_LENGTH ? text.substring(0, MAX_LINE_LENGTH) + " ..." : text);
    }
}
