/* pool_counted.pml with -DBAG and one image, for N clients whose requests never
 * stop and may time out. Timing out at once loses no behaviour, so a client is
 * busy only while CallerRuns makes it run a task. */
#define LENGTH (documents + for_worker + for_client)

byte fresh = N, unstarted = W, idle;
byte workers, clients;                   /* in a document, about to submit */
byte documents, for_worker, for_client;  /* queued; an image by who waits for it */

active proctype pool() {
  do
  :: d_step {
       fresh > 0 ->
       if
       :: unstarted > 0                -> unstarted--; workers++
       :: unstarted == 0 && LENGTH < Q -> documents++
       :: else                         -> fresh--; clients++
       fi
     }
  :: d_step {
       workers > 0 -> workers--;
       if
       :: unstarted > 0                -> unstarted--; idle = idle + 2
       :: unstarted == 0 && LENGTH < Q -> for_worker++
       :: else                         -> idle++
       fi;
       assert(for_worker < W)
     }
  :: d_step {
       clients > 0 -> clients--;
       if
       :: LENGTH < Q -> for_client++
       :: else       -> fresh++
       fi
     }
  :: d_step { idle > 0 && documents > 0  -> documents--; idle--; workers++ }
  :: d_step { idle > 0 && for_worker > 0 -> for_worker--; idle++ }
  :: d_step { idle > 0 && for_client > 0 -> for_client--; fresh++ }
  od
}
