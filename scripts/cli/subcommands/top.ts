/** `slotkeep top`. */
import type { CommandModule } from 'yargs';
import { UserError } from '../../terminal/user-error.ts';
import { ACCESS_OPTIONS, type AccessFlags } from '../access-options.ts';

const MAX_INTERVAL_SECONDS = 3600;

interface Options extends AccessFlags {
  interval: number;
  frames?: number;
  json: boolean;
}

export const top: CommandModule<object, Options> = {
  command: 'top [seed]',
  describe: 'Show requests, latency, memory, commit wait and lag for each node, live',
  builder: (yargs) =>
    yargs
      .options(ACCESS_OPTIONS)
      .option('interval', {
        alias: 'i',
        type: 'number',
        requiresArg: true,
        default: 1,
        describe: 'Seconds between frames',
      })
      .option('frames', { alias: 'n', type: 'number', requiresArg: true, describe: 'Print this many frames and exit' })
      .option('json', { type: 'boolean', default: false, describe: 'Print each frame as a line of JSON' })
      .example('$0 top', 'Watch what `slotkeep up` started here')
      .example('$0 top 10.0.0.5:6379 -n 1 --json', 'One frame of another cluster, for a script'),
  async handler({ interval, frames, json, ...access }) {
    if (!(interval >= 0.1 && interval <= MAX_INTERVAL_SECONDS)) {
      throw new UserError(`--interval must be from 0.1 to ${MAX_INTERVAL_SECONDS} seconds.`);
    }
    if (frames !== undefined && !(Number.isInteger(frames) && frames > 0)) {
      throw new UserError('--frames must be an integer, 1 or more.');
    }
    const { resolveAccess } = await import('../resolve-access.ts');
    const { Sampler } = await import('../top/sampler.ts');
    const { runTop } = await import('../top/run.ts');
    await runTop(new Sampler(resolveAccess(access)), {
      intervalMs: interval * 1000,
      frames: frames ?? Number.POSITIVE_INFINITY,
      json,
    });
  },
};
