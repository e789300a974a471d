/** The INFO fields for the event loop: its iteration count and its busy time. */
import type { FeatureContext } from '../execution/feature-context.ts';

export function registerEventLoopStats({ commands, events, info, platform }: FeatureContext): void {
  const takeSample = () => ({ atMs: platform.clock.readMonotonicMs(), ...platform.host.readEventLoopUsage() });
  let sampleAtReset = takeSample();
  let earlier = sampleAtReset;
  let later = sampleAtReset;
  events.on('resetStats', () => (sampleAtReset = takeSample()));
  events.on('second', () => {
    [earlier, later] = [later, takeSample()];
  });
  info.add(
    'stats',
    () => {
      const currentSample = takeSample();
      const recentIterations = later.iterationCount - earlier.iterationCount;
      return {
        eventloop_cycles: currentSample.iterationCount - sampleAtReset.iterationCount,
        eventloop_duration_sum: Math.round(currentSample.busyMicros - sampleAtReset.busyMicros),
        eventloop_duration_cmd_sum: Math.round(
          [...commands.listAll()].reduce((sum, { stats }) => sum + stats.micros, 0),
        ),
        instantaneous_eventloop_cycles_per_sec: Math.round(
          (recentIterations * 1000) / (later.atMs - earlier.atMs || 1),
        ),
        instantaneous_eventloop_duration_usec: Math.round(
          (later.busyMicros - earlier.busyMicros) / (recentIterations || 1),
        ),
      };
    },
    { counters: ['eventloop_cycles', 'eventloop_duration_sum', 'eventloop_duration_cmd_sum'] },
  );
}
