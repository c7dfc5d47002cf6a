package poolproof.record;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import poolproof.shared.Fields;

/** I/O is taken to end, but not a call from a server to its own port: that is a task on the server's pool, and a wait for it. */
final class Sockets {
    /** Where a request came in, and the pool that serves it. */
    static final class Server {
        final InetSocketAddress address;
        final Pool pool;
        /** The connection that the answer goes to. */
        final Object channel;

        Server(InetSocketAddress address, Pool pool, Object channel) {
            this.channel = channel;
            this.address = address;
            this.pool = pool;
        }

        boolean isAt(InetAddress host, long port) {
            return port == address.getPort() && host != null && (host.isLoopbackAddress() || host.equals(address.getAddress()));
        }
    }

    /** The requests that a server has sent to itself and not yet begun, by the port that they were sent from. */
    private final Map<Long, Ticket> sent = new ConcurrentHashMap<>();

    /** The first resource that a server's task reads is its request. */
    void read(Actor actor, Object channel) {
        Run run = actor.run;
        if (run == null || run.served != null && sent.isEmpty()) return;
        Object local = Fields.get(channel, "localAddress"), remote = sent.isEmpty() ? null : Fields.get(channel, "remoteAddress");
        if (!(local instanceof InetSocketAddress)) return;
        if (run.served == null) run.served = new Server((InetSocketAddress) local, run.kind.pool, channel);
        Ticket request = remote instanceof InetSocketAddress ? sent.remove((long) ((InetSocketAddress) remote).getPort()) : null;
        if (request == null) return;
        // One of Jetty's jobs may serve many requests, each of which is announced.
        if (request.kind.pool.family.equals("jetty")) actor.nextRequest = request;
        else actor.begin(request);
    }

    /** The socket is a channel, a {@code SocketImpl}, or before JDK 13 a stream on one. */
    void write(Actor actor, Object socket) {
        Server server = actor.run == null ? null : actor.run.served;
        if (server == null) return;
        if (socket == server.channel) return;
        String type = socket.getClass().getName();
        if (type.endsWith("ChannelImpl")) {
            Object remote = Fields.get(socket, "remoteAddress");
            if (remote instanceof InetSocketAddress && server.isAt(((InetSocketAddress) remote).getAddress(), ((InetSocketAddress) remote).getPort())) callsItself(actor);
            return;
        }
        Object impl = type.endsWith("Stream") ? Fields.get(socket, "impl") : socket;
        if (!server.isAt((InetAddress) Fields.get(impl, "address"), FieldPaths.number(impl, "port", -1))) return;
        if (server.pool == null) {
            callsItself(actor);
            return;
        }
        // A blocking socket is read by the thread that wrote to it.
        Run run = actor.run;
        Ticket request = new Ticket(null, run.kind.child(server.pool, Sockets.class), run);
        run.submit(request.kind);
        Waits.wait(run, request, FieldPaths.number(impl, "timeout", 0) > 0, false, false);
        sent.put(FieldPaths.number(impl, "localport", -1), request);
    }

    /** {@code HttpClient} writes on threads of its own. No name is looked up. */
    static void send(Actor actor, Object request) {
        Server server = actor.run == null ? null : actor.run.served;
        Object uri = server == null ? null : Fields.get(request, "uri");
        String host = uri instanceof URI ? ((URI) uri).getHost() : null;
        if (host == null || ((URI) uri).getPort() != server.address.getPort()) return;
        if (host.matches("localhost|127\\..*|\\[::1]") || host.equals(server.address.getAddress().getHostAddress())) callsItself(actor);
    }

    /** With a client that does not block on its socket, it is not known which thread waits for the answer. */
    private static void callsItself(Actor actor) {
        actor.run.step(Verb.BLOCK, actor.recording.resource("block", "a call to its own server", Stacks.firstWatched(actor.recording), null, 0), 1);
    }
}
