/** OBJECT: a key's encoding and access statistics. It does not update the access clock. */

import { type CommandSpec, defineCommand } from '../execution/command.ts';
import type { AccessClock } from '../keyspace/access-clock.ts';
import type { Entry } from '../keyspace/entry.ts';
import { ReplyError } from '../protocol/errors.ts';

const POLICY_SWITCH_NOTE =
  'Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.';
const NO_FREQUENCY = new ReplyError(
  `ERR An LFU maxmemory policy is not selected, access frequency not tracked. ${POLICY_SWITCH_NOTE}`,
);
const NO_IDLE_TIME = new ReplyError(
  `ERR An LFU maxmemory policy is selected, idle time not tracked. ${POLICY_SWITCH_NOTE}`,
);

function createSubcommandSpec(
  name: string,
  summary: string,
  getValue: (entry: Entry, clock: AccessClock) => string | number,
): CommandSpec {
  return {
    name,
    summary,
    syntax: 'key',
    arity: 3,
    flags: ['readonly'],
    acl: ['keyspace'],
    keys: [{ first: 2, last: 2, flags: ['RO'] }],
    tips: ['nondeterministic_output'],
    run({ db, args, reply, keyspace }) {
      const entry = db.peek(args, 2);
      if (entry === undefined) return reply.null();
      const value = getValue(entry, keyspace.accessClock);
      if (typeof value === 'string') reply.bulkText(value);
      else reply.integer(value);
    },
  };
}

export const object = defineCommand({
  name: 'OBJECT',
  summary: 'Reports how a key is stored and used.',
  arity: -2,
  acl: ['keyspace'],
  subcommands: [
    createSubcommandSpec(
      'ENCODING',
      'Replies with the encoding of the value, as Redis names it.',
      (entry) => entry.encodingName,
    ),
    createSubcommandSpec(
      'FREQ',
      'Replies with the logarithmic use counter of a key, under an LFU policy.',
      (entry, clock) => {
        if (!clock.isLfu) throw NO_FREQUENCY;
        return clock.getFrequency(entry);
      },
    ),
    createSubcommandSpec('IDLETIME', 'Replies with the seconds since a key was last used.', (entry, clock) => {
      if (clock.isLfu) throw NO_IDLE_TIME;
      return clock.getIdleSeconds(entry);
    }),
    createSubcommandSpec('REFCOUNT', 'Replies with 1, since keys never share a value.', () => 1),
  ],
});
