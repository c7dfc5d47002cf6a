package poolproof.record;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import poolproof.shared.Fields;

/**
 * Finds a server's calls to its own port. Other I/O is assumed to complete, but such a call submits a task to the server's
 * own pool and waits for that task.
 */
final class Sockets {
    /** The connection on which a request arrived, and the pool that serves the request. */
    static final class ServedRequest {
        final Pool pool;
        /** The channel from which the request was read, and to which the response goes. */
        final Object channel;

        private InetSocketAddress address;

        ServedRequest(Object channel, Pool pool) {
            this.channel = channel;
            this.pool = pool;
        }

        /** The server's own address, or null if the channel is not a TCP socket. Most requests never need it. */
        InetSocketAddress address() {
            Object local = address != null ? address : Fields.get(channel, "localAddress");
            return address = local instanceof InetSocketAddress ? (InetSocketAddress) local : null;
        }

        boolean isAt(InetAddress host, long port) {
            InetSocketAddress own = address();
            return own != null && port == own.getPort() && host != null && (host.isLoopbackAddress() || host.equals(own.getAddress()));
        }
    }

    /** The requests that a server has sent to itself and has not yet begun to serve, by the port that they were sent from. */
    private final Map<Long, FutureNode> sent = new ConcurrentHashMap<>();

    /** The first TCP channel that a server's task reads from is taken to carry the task's request. */
    void read(ThreadState state, Object channel) {
        TaskRun run = state.run;
        if (run == null) return;
        if (run.served == null || run.served.channel != channel && run.served.address() == null) run.served = new ServedRequest(channel, run.kind.pool);
        Object remote = sent.isEmpty() ? null : Fields.get(channel, "remoteAddress");
        FutureNode request = remote instanceof InetSocketAddress ? sent.remove((long) ((InetSocketAddress) remote).getPort()) : null;
        if (request == null) return;
        // One job in Jetty's pool may serve many requests, and each request begins with a hook of its own.
        if (request.kind.pool.family.equals("jetty")) state.nextRequest = request;
        else state.begin(request);
    }

    /**
     * Checks where a write goes. The socket is a channel or a {@code SocketImpl}, or before JDK 13, a stream on a
     * {@code SocketImpl}.
     */
    void write(ThreadState state, Object socket) {
        ServedRequest server = state.run == null ? null : state.run.served;
        if (server == null) return;
        if (socket == server.channel) return;
        String type = socket.getClass().getName();
        if (type.endsWith("ChannelImpl")) {
            Object remote = Fields.get(socket, "remoteAddress");
            if (remote instanceof InetSocketAddress && server.isAt(((InetSocketAddress) remote).getAddress(), ((InetSocketAddress) remote).getPort())) recordUnexplainedSelfCall(state);
            return;
        }
        Object impl = type.endsWith("Stream") ? Fields.get(socket, "impl") : socket;
        if (!server.isAt((InetAddress) Fields.get(impl, "address"), FieldPaths.number(impl, "port", -1))) return;
        if (server.pool == null) {
            recordUnexplainedSelfCall(state);
            return;
        }
        // A blocking socket is read by the thread that wrote to it.
        TaskRun run = state.run;
        FutureNode request = new FutureNode(null, run.kind.child(server.pool, Sockets.class), run);
        run.submit(request.kind);
        Waits.wait(run, request, FieldPaths.number(impl, "timeout", 0) > 0, false, false);
        sent.put(FieldPaths.number(impl, "localport", -1), request);
    }

    /**
     * Checks a request of {@code HttpClient} by its URI, because that client writes on threads of its own. Host names are
     * not resolved.
     */
    static void send(ThreadState state, Object request) {
        ServedRequest server = state.run == null ? null : state.run.served;
        Object uri = server == null ? null : Fields.get(request, "uri");
        String host = uri instanceof URI ? ((URI) uri).getHost() : null;
        InetSocketAddress own = host == null ? null : server.address();
        if (own == null || ((URI) uri).getPort() != own.getPort()) return;
        if (host.matches("localhost|127\\..*|\\[::1]") || host.equals(own.getAddress().getHostAddress())) recordUnexplainedSelfCall(state);
    }

    /** If a client does not block on its socket, the agent cannot tell which thread waits for the response. */
    private static void recordUnexplainedSelfCall(ThreadState state) {
        state.run.step(Verb.BLOCK, state.recording.resource("block", "a call to its own server", Stacks.firstWatched(state.recording), null, 0), 1);
    }
}
