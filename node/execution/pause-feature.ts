/** CLIENT PAUSE and CLIENT UNPAUSE. */

import { ReplyError } from '../protocol/errors.ts';
import type { CommandFlag } from './command.ts';
import type { FeatureContext } from './feature-context.ts';
import type { Pause } from './pauses.ts';

const flags: CommandFlag[] = ['admin', 'noscript', 'loading', 'stale'];
const acl = ['connection'] as const;
const BAD_TIMEOUT = new ReplyError('ERR timeout is not an integer or out of range');

export function registerPause({ commands, events, info, pauses, platform }: FeatureContext): void {
  let pause: Pause | undefined;
  let endsAtMs = 0;
  const unpause = () => {
    pause?.end();
    pause = undefined;
    endsAtMs = 0;
  };
  events.on('tick', () => {
    if (pause !== undefined && platform.clock.readMonotonicMs() >= endsAtMs) unpause();
  });
  info.add('clients', () => ({
    paused_reason: pauses.strictest?.reason ?? 'none',
    paused_actions: pauses.strictest?.scope ?? 'none',
    paused_timeout_milliseconds: Math.max(0, Math.ceil(endsAtMs - platform.clock.readMonotonicMs())),
  }));
  commands.addSubcommands('CLIENT', [
    {
      name: 'PAUSE',
      summary: 'Postpones all commands, or only writes, for that long. A second pause never shortens or weakens it.',
      syntax: 'milliseconds [WRITE | ALL]',
      arity: -3,
      flags,
      acl,
      run({ args, reply }) {
        const onlyWrites = args.count === 4 && args.is(3, 'WRITE');
        if (args.count === 4 && !onlyWrites && !args.is(3, 'ALL')) {
          throw new ReplyError('ERR CLIENT PAUSE mode must be WRITE or ALL');
        }
        const durationMs = args.getInt(2, BAD_TIMEOUT);
        if (durationMs < 0) throw new ReplyError('ERR timeout is negative');
        const previous = pause;
        pause = pauses.begin('client_pause', onlyWrites && previous?.scope !== 'all' ? 'write' : 'all');
        previous?.end();
        endsAtMs = Math.max(endsAtMs, platform.clock.readMonotonicMs() + durationMs);
        reply.ok();
      },
    },
    {
      name: 'UNPAUSE',
      summary: 'Ends CLIENT PAUSE.',
      arity: 2,
      flags,
      acl,
      run({ reply }) {
        unpause();
        reply.ok();
      },
    },
  ]);
}
