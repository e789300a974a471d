/** The startup sequence of a node whose features are registered. */
import { type FeatureContext, TICK_MS } from '../execution/feature-context.ts';

/** A load that ends within this time is invisible to clients. During a longer one, the node listens and replies LOADING. */
const LISTEN_DELAY_MS = 500;
const TICKS_PER_SECOND = 1000 / TICK_MS;

/** Loads the data, opens the client ports with `listen`, and starts the `tick` and `second` events. */
export async function startNode(
  { events, executor, lifecycle, platform }: FeatureContext,
  listen: () => Promise<void>,
): Promise<void> {
  const loaded = lifecycle.runLoadTasks();
  await Promise.race([loaded, platform.timers.sleep(LISTEN_DELAY_MS)]);
  await Promise.all([listen(), loaded]);
  events.emit('listening');
  let tickCount = 0;
  platform.timers.setInterval(() => {
    executor.refreshTime();
    events.emit('tick');
    if (++tickCount % TICKS_PER_SECOND === 0) events.emit('second');
  }, TICK_MS);
}
