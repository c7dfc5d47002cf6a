/* N requests that each submit a producer and then a consumer to a pool of W,
 * with a channel that cannot hold all that is sent. Requests are counted by how
 * far they are, and the queue's order is forgotten. Either task blocks until
 * the other runs, and then both end, which is merged into one step. */
byte fresh = N, idle = W;
byte queued, running;  /* the producer is so; the consumer is yet to come */
byte both_queued, producing, consuming;

active proctype pool() {
  do
  :: d_step { fresh > 0                   -> fresh--; queued++ }
  :: d_step { queued > 0                  -> queued--; both_queued++ }
  :: d_step { running > 0                 -> running--; producing++ }
  :: d_step { idle > 0 && queued > 0      -> idle--; queued--; running++ }
  :: d_step { idle > 0 && both_queued > 0 -> idle--; both_queued--; producing++ }
  :: d_step { idle > 0 && both_queued > 0 -> idle--; both_queued--; consuming++ }
  :: d_step { idle > 0 && producing > 0   -> producing--; idle++ }
  :: d_step { idle > 0 && consuming > 0   -> consuming--; idle++ }
  :: timeout && idle == W -> break
  od
}
